"""`freshcheck diff` finds the request, shows what changed, and prints a probe that passes."""

import pytest

from freshcheck.explore import diff
from tests.explore.sites import asked, django_site, fastapi_site, flask_site
from tests.scratch import VERIFIED


def found(project, *args, code=0):
    """The first request that `diff` lists. The probe of each has passed."""
    run = project.freshcheck("diff", "--json", *args)
    assert run.code == code, run
    for request in run.json["requests"]:
        assert request["probe"][:2] == ["freshcheck", "probe"], run
        probe = project.probe(*request["probe"][2:])
        assert probe.verdict == VERIFIED, (request, probe)
    return run.json["requests"][0]


@pytest.mark.long
def test_an_id_comes_from_a_list_and_what_varies_is_left_out(project):
    flask_site(project).edit("app.py", '"request":', '"email": user["email"], "request":')
    printed = project.freshcheck("diff")
    assert printed.out.splitlines()[:5] == [
        "1 request reaches the edit.",
        "",
        "  GET /users/ada    app.py:17",
        '    + $.email  "ada@example.com"',
        """    freshcheck probe /users/ada --expect '$.email == "ada@example.com"'""",
    ]
    assert "dev data" not in printed.out
    assert project.freshcheck("proof").code == 4
    request = found(project)
    assert request["diff"] == [{"path": "$.email", "kind": "added", "after": "ada@example.com"}]
    assert [place["name"] for place in request["places"]] == ["describe"]
    assert project.freshcheck("proof").code == 0


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        ("user.name", "user.email", ("css #people li", "changed", "Ada", "ada@example.com")),
        ('"/users"', '"/users?all"', ("css a.more @href", "changed", "/users", "/users?all")),
        ('<p class="hint">Ask us</p>', "", ("css p.hint", "removed", "Ask us")),
        ("</ul>", "</ul><h2>Jobs</h2>", ("css h2", "added", "Jobs")),
    ],
)
def test_a_page_differs_by_its_elements(project, old, new, difference):
    flask_site(project).edit("templates/team.html", old, new)
    request = found(project)
    assert request["path"] == "/team"
    assert [tuple(each.values()) for each in request["diff"]] == [difference]
    assert "--expect" in request["probe"]


def test_a_request_that_now_crashes_fails_and_gets_no_probe(project):
    flask_site(project).edit("templates/team.html", "user.name", "user.nick.upper()")
    run = project.freshcheck("diff")
    assert run.code == 1
    assert "status 200 -> 500  UndefinedError" in run.out
    assert "freshcheck probe" not in run.out


@pytest.mark.long
def test_a_pending_migration_is_applied_to_the_copy_or_else_named(project):
    django_site(project).edit(
        "notes/models.py", "    slug =", "    body = models.TextField(null=True)\n    slug ="
    )
    project.edit(
        "notes/views.py", '"notes/tools.html"', '"notes/tools.html", {"all": [*Note.objects.all()]}'
    )
    project.run("python", "manage.py", "makemigrations")
    (request, *_) = project.freshcheck("diff", "--json").json["requests"]
    assert request["status"]["after"] == 200 and "--sandbox" in request["probe"]
    run = project.freshcheck("diff", "--no-sandbox")
    assert run.code == 1, run
    assert "next: The migration notes/migrations/0002_note_body.py is not applied" in run.out


def test_a_request_that_always_crashed_before_the_edited_line_does_not_reach_it(project):
    broken = '\n    @app.get("/broken")\n    def broken():\n        1 / 0\n        return "old"\n'
    flask_site(project, broken).edit("app.py", '"old"', '"new"')
    run = project.freshcheck("diff", "--json")
    assert (run.code, run.json["requests"]) == (4, [])


def test_each_secret_header_gets_a_variable_of_its_own(project):
    flask_site(project).edit("app.py", '"request":', '"email": user["email"], "request":')
    headers = ("-H", "X-Api-Key: first-long-secret", "-H", "X-Auth-Token: second-long-secret")
    run = project.freshcheck("diff", *headers)
    assert "'X-Api-Key: ${SECRET}' -H 'X-Auth-Token: ${SECRET_2}'" in run.out, run
    assert "Set SECRET and SECRET_2 to" in run.out and "long-secret" not in run.out


@pytest.mark.long
def test_two_debug_pages_are_not_compared(project):
    django_site(project).edit("notes/views.py", '"notes/tools.html"', '"gone.html"')
    project.commit().edit("notes/views.py", '"gone.html"', '"lost.html"')
    (request,) = project.freshcheck("diff", "--json").json["requests"]
    assert (request["status"], request["diff"]) == ({"before": 500, "after": 500}, [])


def test_a_static_file_is_asked_for_before_the_pages_that_use_it(project):
    flask_site(project).edit("static/site.css", "a {}", "a { color: red }")
    project.freshcheck("diff")
    assert asked(project)[0] == "GET /static/site.css"


def test_an_edit_with_no_effect_is_offered_unchanged(project):
    flask_site(project).edit("app.py", "users=USERS,", "users=dict(USERS),")
    assert found(project)["probe"][2:] == ["/team", "--unchanged", "body"]


@pytest.mark.long
def test_a_value_that_is_new_with_each_boot_is_not_asserted(project):
    flask_site(project).edit("app.py", '{"cart": number}', '{"cart": number, "of": id(app)}')
    request = found(project)
    assert request["probe"][2:] == ["/shop/v2/carts/1", "--expect", "$.of exists"]


@pytest.mark.parametrize(
    ("file", "old", "new", "path"),
    [
        ("app.py", "new first", "newest first", "/search?order=newest"),
        ("app.py", "PAGE_SIZE = 10", "PAGE_SIZE = 20", "/search"),
        ("static/site.css", "a {}", "a { color: red }", "/static/site.css"),
    ],
)
def test_branches_constants_and_static_files_are_reached(project, file, old, new, path):
    flask_site(project).edit(file, old, new)
    assert found(project)["path"] == path


@pytest.mark.long
def test_a_deleted_branch_is_reached_by_what_the_old_code_did(project):
    branch = (
        '    if request.args.get("order") == "newest":\n        return {"order": "new first"}\n'
    )
    flask_site(project, checks=[]).up().get("/search?order=newest")
    project.edit("app.py", branch, "")
    assert found(project)["path"] == "/search?order=newest"


def test_only_harmless_requests_are_sent_to_the_dev_data(project):
    flask_site(project, avoid=["/billing"])
    for old in ('"gone"', '"billed"', 'redirect("/'):
        project.edit("app.py", old, old.replace('"', '"x', 1))
    run = project.freshcheck("diff", "--no-sandbox")
    assert run.code == 4
    assert "delete_user (DELETE /users/{key}); try --sandbox" in run.out
    assert "next: Run `freshcheck diff --sandbox`" in run.out
    assert "bill (GET /billing/run); it is in `avoid`" in run.out
    assert "logout (GET /bye); it logs out" in run.out
    assert asked(project) == []


def test_with_no_sandbox_only_routes_that_lead_to_the_edit_are_asked_and_listed(project):
    flask_site(project).edit("templates/team.html", "user.name", "user.email")
    run = project.freshcheck("diff", "--no-sandbox")
    assert run.code == 0 and "sent to your dev data:\n    GET /team\n" in run.out, run
    assert set(asked(project)) == {"GET /team"}


TRAPS = """
    @app.get("/maze/<way>")
    def maze(way):
        return "".join(f'<a href="/maze/{uuid.uuid4()}">on</a>' for _ in range(500))

    @app.get("/huge")
    def huge():
        return Response(itertools.repeat(b"x" * 65536))

    def slow(name):
        time.sleep(600)

    def unused():
        return "old"

    for number in range(10):
        app.add_url_rule(f"/slow{number}/<name>", f"slow{number}", slow)
"""


@pytest.mark.long
def test_endless_links_slow_routes_and_huge_answers_end_with_the_timeout(project):
    flask_site(project, TRAPS).edit("app.py", '"old"', '"new"')
    run = project.freshcheck("diff", "--json", "--timeout", "9")
    assert run.code == 4
    reasons = {each["request"]: each["why"] for each in run.json["not_tried"]}
    assert "larger than the limit" in reasons["GET /huge"]
    assert reasons["GET /slow9/{name}"] == "the time was up"
    assert 0 < sum(line.startswith("GET /maze") for line in asked(project)) <= 3


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        ("ITEMS[item_id]}", "ITEMS[item_id].upper()}", "/api/items/417"),
        ('"good"', '"fine"', "/inner/health"),
    ],
)
def test_fastapi_routers_mounts_and_class_endpoints(project, old, new, path):
    fastapi_site(project).edit("app.py", old, new)
    assert found(project)["path"] == path


@pytest.mark.long
def test_django_takes_a_parameter_from_the_views_model(project):
    django_site(project).edit("notes/views.py", "self.object.slug", "self.object.slug.upper()")
    anonymous = project.freshcheck("diff")
    assert anonymous.code == 4
    assert "was refused; try --as NAME" in anonymous.out
    assert "next: Run `freshcheck diff --as NAME`" in anonymous.out
    assert found(project, "--as", "ada")["probe"][2:] == [
        *("/my/notes/buy-milk/", "--as", "ada"),
        *("--expect", 'css h1 == "BUY-MILK"'),
    ]
    project.edit("notes/views.py", "upper()", "title()")
    assert "`freshcheck verify --as ada`" in project.freshcheck("proof").out


@pytest.mark.long
def test_a_form_class_fills_a_post_that_only_a_stranger_may_send(project):
    django_site(project).edit("notes/views.py", '"today"', '"now"')
    request = found(project, "--as", "ada", "--sandbox")
    assert "who=someone@example.com" in request["probe"]
    assert "--as" not in request["probe"]


def list_site(project):
    """With a view that has no method of its own."""
    view = """
        from django.views.generic import ListView
        from .models import Note

        class Notes(ListView):
            model = Note
            paginate_by = 10
    """
    page = "<h1>{{ paginator.per_page }} a page</h1>"
    django_site(project).write(
        {"notes/lists.py": view, "notes/templates/notes/note_list.html": page}
    )
    project.edit("urls.py", "import views", "import lists, views")
    project.edit("urls.py", "views.leave)]", 'views.leave), path("all/", lists.Notes.as_view())]')
    return project.commit()


@pytest.mark.long
def test_an_attribute_that_only_django_reads_is_found_by_the_answer_that_differs(project):
    list_site(project).edit("notes/lists.py", "= 10", "= 5")
    request = found(project)
    assert (request["path"], request["probe"][-1]) == ("/all/", 'css h1 == "5 a page"')
    assert project.freshcheck("proof").code == 0


@pytest.mark.long
def test_an_attribute_that_changes_no_answer_is_not_reached(project):
    list_site(project).edit("notes/lists.py", "= 10", "= 10\n    paginate_orphans = 2")
    run = project.freshcheck("diff")
    assert run.code == 4 and "GET /all/ answers as it did" in run.out, run
    assert "freshcheck probe" not in run.out, run


def test_a_template_that_only_a_generic_view_names_is_led_to_by_its_route(project):
    page = "notes/templates/notes/note_list.html"
    list_site(project).edit(page, "</h1>", "</h1>{% if never %}New{% endif %}")
    project.edit("notes/lists.py", "= 10", "= 10\n    http_method_names = ['put']")
    project.git("commit", "-qm", "Refuse a GET", "notes/lists.py")
    [missed] = project.freshcheck("diff", "--json").json["not_reached"]
    assert [route.split()[-1] for route in missed["routes"]] == ["/all/"]


API = """
    from rest_framework import mixins, routers, serializers, viewsets
    from .models import Note

    class NoteSerializer(serializers.ModelSerializer):
        class Meta:
            model = Note
            fields = ["id", "slug"]

        def validate_slug(self, value):
            return value.strip()

    class Notes(mixins.ListModelMixin, mixins.CreateModelMixin, viewsets.GenericViewSet):
        queryset = Note.objects.all()
        serializer_class = NoteSerializer

    router = routers.SimpleRouter()
    router.register("api/notes", Notes)
"""


def rest_site(project, api=API):
    django_site(project).write({"notes/api.py": api})
    project.edit("urls.py", "import views", "import api, views")
    project.edit("urls.py", "views.leave)]", "views.leave), *api.router.urls]")
    project.commit().edit("notes/api.py", "strip()", "upper()")
    return project


@pytest.mark.long
def test_a_model_serializer_is_reached_by_a_json_write_with_a_session(project):
    request = found(rest_site(project), "--as", "ada", "--sandbox")
    assert request["status"] == {"before": 201, "after": 201}
    assert '$.slug == "MY-SLUG"' in request["probe"]


@pytest.mark.long
def test_a_refused_write_is_named_although_its_route_can_be_read(project):
    guarded = API.replace("routers,", "permissions, routers,").replace(
        "queryset =",
        "permission_classes = [permissions.DjangoModelPermissions]\n        queryset =",
    )
    run = rest_site(project, guarded).freshcheck("diff", "--as", "ada", "--sandbox")
    assert run.code == 4 and "POST /api/notes/ answers 403" in run.out, run


MORE = """
    @app.get("/api/keyed")
    def keyed():
        if request.headers.get("X-Api-Key") != "k3y-of-the-shop":
            abort(401)
        return {"keyed": "old"}

    @app.post("/api/greetings")
    def greet():
        body = request.get_json()
        name = body["name"]
        return {"greeting": "Hi " + name}

    @app.get("/news")
    def news():
        return {"news": 0}

    @app.get("/tags")
    def tags():
        return {"tags": list(set("abcdefghijklmnop")), "sorted": False}

    @app.get("/shares")
    def shares():
        return '<a href="/shares/Zx81kQp0Lm27Vb93Ty65Ra">Shared</a>'

    @app.get("/shares/<token>")
    def share(token):
        if len(token) != 22:
            abort(404)
        return {"shared": "old"}

    @app.get("/themes")
    def themes():
        return '<a href="/themes/dark">Dark</a>', {"Set-Cookie": "seen=1"}

    @app.get("/themes/<name>")
    def theme(name):
        if "seen" in request.cookies:
            return {"theme": "again"}
        return {"theme": "first"}

    @app.get("/rows")
    def rows():
        return '<a href="/rows/1?_method=PUT">Save</a> <a href="/away">Away</a>'

    @app.get("/away")
    def away():
        return redirect("/bye")
"""


@pytest.mark.long
def test_an_api_that_wants_a_key_has_its_header_named_and_ends_the_search(project):
    flask_site(project, MORE).edit("app.py", '"keyed": "old"', '"keyed": "new"')
    run = project.freshcheck("diff")
    assert "next: Run `freshcheck diff -H 'X-Api-Key: ${API_KEY}'`" in run.out
    assert "GET /team" not in asked(project)
    project.env["API_KEY"] = "k3y-of-the-shop"
    assert "k3y" not in str(found(project, "-H", "X-Api-Key: ${API_KEY}"))
    assert "k3y" not in project.freshcheck("diff", "-H", "X-Api-Key: k3y-of-the-shop").out


def test_a_declaration_that_nothing_uses_is_not_searched_for(project):
    flask_site(project, "\n    unused = True\n").edit("app.py", "= True", "= False")
    assert "no request was seen to read it" in project.freshcheck("diff").out
    assert "GET /team" not in asked(project)


def test_the_order_of_a_set_is_no_difference(project):
    flask_site(project, MORE).edit("app.py", '"sorted": False', '"sorted": None')
    assert [each["path"] for each in found(project)["diff"]] == ["$.sorted"]


def test_the_order_of_a_headers_words_is_no_difference(project):
    joined = '{"news": int("0")}, {"X-Kinds": ", ".join(set("abcdefghijklmnop"))}'
    flask_site(project, MORE.replace('{"news": 0}', joined)).edit("app.py", 'int("0")', "0 * 1")
    assert found(project)["diff"] == []


def test_a_token_in_a_link_becomes_a_variable(project):
    flask_site(project, MORE).edit("app.py", '"shared": "old"', '"shared": "new"')
    run = project.freshcheck("diff", "--json")
    assert "Zx81" not in run.out
    assert "Set SECRET" in run.json["notes"][0]
    project.env["SECRET"] = "Zx81kQp0Lm27Vb93Ty65Ra"
    assert project.probe(*run.json["requests"][0]["probe"][2:]).verdict == VERIFIED


def test_a_route_that_gives_only_errors_is_named_with_its_status(project):
    flask_site(project).edit(
        "app.py", "USERS = ", "shop.before_request(lambda: abort(410))\nUSERS = "
    )
    project.commit().edit("app.py", '"cart": number', '"cart": -number')
    assert "GET /shop/v2/carts/1 answers 410" in project.freshcheck("diff").out


def test_a_json_body_is_made_from_the_keys_that_the_handler_reads(project):
    flask_site(project, MORE).edit("app.py", '"Hi "', '"Hello "')
    assert found(project, "--sandbox")["diff"][0]["after"] == "Hello my-name"


@pytest.mark.parametrize(
    "value", ["int(time.time()) // 60 * 60", 'time.strftime("%H:%M")', 'time.strftime("%d %B %Y")']
)
def test_the_time_is_not_asserted_however_slowly_it_moves(project, value):
    flask_site(project, MORE).edit("app.py", '"news": 0', f'"news": 0, "at": {value}')
    assert found(project)["probe"][2:] == ["/news", "--expect", "$.at exists"]


def test_a_value_that_changes_only_now_and_then_is_not_asserted(project):
    flask_site(project, MORE).edit("app.py", '"news": 0', '"news": 0, "n": next(counter) // 4')
    assert found(project, "--timeout", "600")["probe"][-2:] == ["--expect", "$.n exists"]


def test_a_request_does_not_get_the_cookies_of_earlier_ones_as_its_probe_would_not(project):
    flask_site(project, MORE).edit("app.py", '"again"', '"once more"')
    run = project.freshcheck("diff", "--json")
    assert "GET /themes/dark" in asked(project)
    assert (run.code, run.json["requests"]) == (4, [])


def test_a_method_override_and_a_redirect_to_a_log_out_are_not_sent(project):
    flask_site(project, MORE).edit("app.py", '"off": 5', '"off": 6')
    project.configure(command="flask run --port {port}", sandbox_allow=["localhost:9"])
    reasons = project.freshcheck("diff", "--json").json["not_tried"]
    assert {"GET /rows/1?_method=PUT", "GET /bye"} <= {each["request"] for each in reasons}
    assert "GET /away" in asked(project)
    assert not {"GET /rows/1?_method=PUT", "GET /bye"} & set(asked(project))
    assert project.freshcheck("diff", "-H", "X-HTTP-Method-Override: DELETE").code == 2


SLOW = """
    def wait():
        time.sleep(1)
        return {"waited": "old"}

    for number in range(6):
        app.add_url_rule(f"/wait/{number}", f"wait{number}", wait)
"""


@pytest.mark.long
def test_the_timeout_bounds_the_comparison_too(project):
    flask_site(project, SLOW).edit("app.py", '"old"', '"new"')
    run = project.freshcheck("diff", "--json", "--timeout", "10")
    assert sum(line.startswith("GET /wait") for line in asked(project)) <= 10
    cut = {each["request"] for each in run.json["not_tried"] if "time was up" in each["why"]}
    for request in run.json["requests"]:
        assert request["probe"] or f"GET {request['path']}" in cut, run


@pytest.mark.long
def test_a_view_that_calls_logout_is_left_alone_whatever_its_name(project):
    django_site(project).edit("notes/views.py", '"left": 1', '"left": 2')
    assert "it logs out" in project.freshcheck("diff", "--as", "ada").out


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "path", "after"),
    [
        ("Note.objects.count()", "Note.objects.count() * 10", "/my/notes/new/", 20),
        ('"one"', '"all"', "/my/notes/rename/", "all"),
        ("pk=pk).slug", "pk=pk).slug[:3]", "/my/notes/73/star/", "buy"),
    ],
)
def test_a_sandbox_posts_with_or_without_a_form(project, old, new, path, after):
    django_site(project).edit("notes/views.py", old, new)
    data = (project.root / "db").read_bytes()
    request = found(project, "--as", "ada", "--sandbox")
    assert (request["method"], request["path"]) == ("POST", path)
    assert request["diff"][0]["after"] == after
    assert (project.root / "db").read_bytes() == data


def test_old_code_that_may_not_be_restarted_is_stale(project):
    flask_site(project).up()
    project.edit("app.py", '"any"', '"some"')
    run = project.freshcheck("diff", "--restart", "never")
    assert run.code == 2 and "--no-sandbox" in run.err, run
    run = project.freshcheck("diff", "--json", "--restart", "never", "--no-sandbox")
    assert run.verdict == (3, "stale")


def test_the_function_returns_what_the_command_prints(project, monkeypatch):
    fastapi_site(project)
    monkeypatch.setenv("PATH", project.env["PATH"])
    assert diff(root=project.root).summary == "There is no change to look for."
    project.edit("app.py", '"good"', '"fine"')
    (request,) = diff(root=project.root).requests
    assert request.command == """freshcheck probe /inner/health --expect '$.health == "fine"'"""


@pytest.mark.long
def test_a_sandbox_makes_a_body_from_the_description(project):
    fastapi_site(project).edit("app.py", '"made": True', '"made": "yes"')
    request = found(project, "--sandbox")
    assert (request["method"], request["path"]) == ("POST", "/api/items/")
    assert "--data-json" in request["probe"]


@pytest.mark.long
def test_advice_names_a_search_until_a_request_is_known(project):
    flask_site(project).edit("app.py", '"cart": number', '"cart": -number')
    missing = ("/users", "--expect", "$[0] exists")
    assert "`freshcheck verify`" in project.probe(*missing).json["next"]
    assert "`freshcheck verify`" in project.freshcheck("hook", "stop", input="{}").out
    project.freshcheck("diff")
    known = "freshcheck probe /shop/v2/carts/1 --expect '$.cart == -1'"
    assert known in project.probe(*missing).json["next"]
    assert known in project.freshcheck("hook", "stop", input="{}").out
    project.edit("app.py", "-number", "-2 * number")
    assert "`freshcheck verify`" in project.freshcheck("proof").out
