from app import app


def test_an_order_is_priced():
    answer = app.test_client().post("/orders", json={"qty": 2})
    assert (answer.status_code, answer.json["total"]) == (201, 20)


def test_an_order_needs_a_quantity():
    assert app.test_client().post("/orders", json={}).status_code == 400
