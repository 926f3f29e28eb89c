"""One app on each framework. Each hands `/NAME?query` to the function NAME in `logic.py`."""

LOGIC = """
    def value(query):
        return {"value": "old"}
"""

_FASTAPI = """
    from fastapi import FastAPI, Request

    import logic
    #+ from freshcheck.asgi import FreshcheckMiddleware

    app = FastAPI()
    #+ app.add_middleware(FreshcheckMiddleware)


    @app.api_route("/{name}", methods=["GET", "POST"])
    def route(name: str, request: Request):
        from fastapi.responses import JSONResponse

        if not hasattr(logic, name):
            return JSONResponse({}, 404)
        body = getattr(logic, name)(dict(request.query_params))
        return JSONResponse(body, body.pop("_status", 200))
"""

_FLASK = """
    from flask import Flask, request

    import logic
    #+ from freshcheck.wsgi import FreshcheckMiddleware

    app = Flask(__name__)
    #+ app.wsgi_app = FreshcheckMiddleware(app.wsgi_app)


    @app.route("/<name>", methods=["GET", "POST"])
    def route(name):
        if not hasattr(logic, name):
            return {}, 404
        body = getattr(logic, name)(request.args.to_dict())
        return body, body.pop("_status", 200)
"""

MANAGE = """
    import os
    import sys

    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
    execute_from_command_line(sys.argv)
"""

_DJANGO = {
    "manage.py": MANAGE,
    "settings.py": """
        import logic

        DEBUG = True
        SECRET_KEY = "for tests"
        ROOT_URLCONF = "app"
        #+ MIDDLEWARE = ["freshcheck.django.FreshcheckMiddleware"]
    """,
    "app.py": """
        from django.http import JsonResponse
        from django.urls import path

        import logic


        def route(request, name):
            if not hasattr(logic, name):
                return JsonResponse({}, status=404)
            body = getattr(logic, name)(request.GET.dict())
            return JsonResponse(body, status=body.pop("_status", 200))


        urlpatterns = [path("<name>", route)]
    """,
}

# It boots in a fraction of a framework's time, for tests that are not about the framework.
_PLAIN = """
    import json
    import sys
    from socketserver import ThreadingMixIn
    from urllib.parse import parse_qsl
    from wsgiref.simple_server import WSGIServer, make_server

    import logic
    #+ from freshcheck.wsgi import FreshcheckMiddleware


    def app(environ, start_response):
        function = getattr(logic, environ["PATH_INFO"][1:], lambda query: {"_status": 404})
        body = function(dict(parse_qsl(environ["QUERY_STRING"])))
        status = body.pop("_status", 200)
        start_response(f"{status} Status", [("Content-Type", "application/json")])
        return [json.dumps(body).encode()]


    #+ app = FreshcheckMiddleware(app)

    if __name__ == "__main__":
        threaded = type("Threaded", (ThreadingMixIn, WSGIServer), {"daemon_threads": True})
        make_server("127.0.0.1", int(sys.argv[1]), app, threaded).serve_forever()
"""

FASTAPI, FLASK, PLAIN = {"app.py": _FASTAPI}, {"app.py": _FLASK}, {"app.py": _PLAIN}

#: Each server's app, its command, and the flag that turns its reloader on.
SERVERS = {
    "wsgiref": (PLAIN, "python app.py {port}", None),
    "uvicorn": (FASTAPI, "uvicorn app:app --port {port}", "--reload"),
    "hypercorn": (FASTAPI, "hypercorn app:app --bind 127.0.0.1:{port}", "--reload"),
    "daphne": (FASTAPI, "daphne -p {port} app:app", None),
    "granian": (FASTAPI, "granian --interface asgi --port {port} app:app", None),
    "granian-wsgi": (PLAIN, "granian --interface wsgi --port {port} app:app", None),
    "gunicorn": (PLAIN, "gunicorn app:app --bind 127.0.0.1:{port}", "--reload"),
    "waitress": (PLAIN, "waitress-serve --listen 127.0.0.1:{port} app:app", None),
    "flask": (FLASK, "flask --app app run --port {port}", "--reload"),
    "runserver": (_DJANGO, "python manage.py runserver 127.0.0.1:{port} --noreload", ""),
}
RELOADERS = ["uvicorn", "hypercorn", "gunicorn", "flask", "runserver"]
FRAMEWORKS = ["uvicorn", "flask", "runserver"]
