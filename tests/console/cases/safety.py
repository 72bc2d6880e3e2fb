"""What clients write stays text, and other sites get nothing done."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from console.browser import NARROW, Visitor
from console.clients import Consumer, send
from console.shop import the_shop
from console.sites import Sites, connect

# Without spaces, which would split a key.
_MARKUP = "<img/src=x/onerror=window.ran=1><script>window.ran=1</script>"


def test_markup_stays_text(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    shop.create_topic("reviews")
    consumer = Consumer(connect(shop.a), "moderation", f"id{_MARKUP}", "reviews", _MARKUP)
    shop.member(consumer).commit(0, 0)
    properties = {"TAGS": _MARKUP, "KEYS": _MARKUP, f"name{_MARKUP}": _MARKUP}
    sent = send(shop.producer, "reviews", f"body{_MARKUP}".encode(), 0, 0, **properties)
    send(shop.producer, "reviews", b"later", KEYS=_MARKUP, TIMER_DELAY_SEC="3600")
    consumer.fail(sent, -1)

    visitor.excuse(400)
    for view, query, text in (
        ("message", {"topic": "reviews", "id": sent.id}, f"body{_MARKUP}"),
        ("messages", {"topic": "reviews", "key": _MARKUP}, _MARKUP),
        ("group", {"group": "moderation"}, f"id{_MARKUP}"),
        ("dead-letters", {"group": "moderation"}, _MARKUP),
        ("timers", {"topic": "reviews"}, _MARKUP),
        ("topic", {"topic": _MARKUP}, "The request was refused"),
    ):
        visitor.open(shop.site, view, **query)
        visitor.sees(text)
        expect(visitor.main.locator("img, script")).to_have_count(0)
        assert visitor.page.evaluate("window.ran") is None
        visitor.shoot(f"markup-{view}")


def test_awkward_bodies(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    topic = "a-very-long-name-" + "x" * 100
    shop.create_topic(topic)
    for name, body, shown in (
        ("binary", bytes(range(256)) * 64, "00000040  40 41 42"),
        ("huge", b"w" * (3 << 20), "Text, 3 MiB"),
    ):
        sent = send(shop.producer, topic, body, KEYS="k" * 2000)
        visitor.open(shop.site, "message", topic=topic, id=sent.id)
        visitor.sees(shown, "This is only its start")
        with visitor.page.expect_download() as download:
            visitor.press("Download")
        assert download.value.path().read_bytes() == body
        visitor.shoot(f"body-{name}")
    visitor.resize(NARROW)
    visitor.check_fit()
    for view in ("messages", "topic"):
        visitor.open(shop.site, view, topic=topic)
        expect(visitor.rows.first).to_be_visible()
        visitor.shoot(f"long-name-{view}")


@contextmanager
def another_site() -> Iterator[str]:
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<!doctype html><title>Another site</title><body>")

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_other_sites_cannot_act(visitor: Visitor, sites: Sites) -> None:
    site, page = the_shop(sites).site, visitor.page
    target = f"{site.url}/api/updateTopic"
    visitor.excuse(403, 405, "CORS", "ERR_FAILED", "ERR_BLOCKED", "frame-ancestors")
    with another_site() as url:
        visitor.allow_origin(url)
        visitor.allow_origin(site.url)
        page.goto(url)
        readable = page.evaluate(
            """async target => {
                const post = { method: "POST", body: '{"topic":"planted"}' };
                const json = { ...post, headers: { "Content-Type": "application/json" } };
                const opaque = { ...json, mode: "no-cors" };
                const tries = [post, json, opaque].map(it => fetch(target, it));
                tries.push(fetch(new URL("topics", target)));
                return (await Promise.allSettled(tries)).filter(it => it.value?.ok).length;
            }""",
            target,
        )
        assert readable == 0

        page.set_content(f'<iframe src="{site.url}/"></iframe>')
        assert page.frames[1].url.startswith("chrome-error:"), "the console can be framed"

        # Sent as plain text, this is JSON.
        page.set_content(
            f"""<form method="post" enctype="text/plain" action="{target}">
            <input name='{{"topic":"planted","cluster":"' value='"}}'><button>Go</button></form>"""
        )
        with page.expect_response(target) as response:
            page.get_by_role("button").click()
        assert response.value.status == 403
    assert "planted" not in site.admin("topicList")
