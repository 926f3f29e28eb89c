"""The URLs at which a changed file may be served."""

from freshcheck.change.place import WHOLE_FILE, Place, PlaceKind
from freshcheck.client.response import Response
from freshcheck.explore.assets import Assets


def test_a_style_sheet_leads_to_the_changed_one_that_it_imports():
    assets = Assets([Place("shop/styles/parts/cart.css", 1, "", PlaceKind.FILE, "", WHOLE_FILE)])
    body = b'@import "base.css"; @import url(../parts/cart.css);'
    sheet = Response(200, body=body, url="http://127.0.0.1:8000/assets/themes/light.css?v=1")
    assert [each.path for each in assets.imported_by(sheet)] == ["/assets/parts/cart.css"]
