"""The live page in a real browser, against a real demo."""

import http.client
import json
import re
from itertools import combinations
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.slow

LABEL = "<a href='/x'>[b]</a>&amp;"
TIMEOUT_MS = 120_000
LAPTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def open_page(program):
    """Open a URL in a new tab that records its errors and the hosts that it contacts."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        expect.set_options(timeout=TIMEOUT_MS)

        def open_url(url, device=LAPTOP):
            page = browser.new_page(**device)
            page.set_default_timeout(TIMEOUT_MS)
            page.errors, page.hosts = [], set()
            page.on("console", lambda log: log.type == "error" and page.errors.append(log.text))
            page.on("pageerror", lambda error: page.errors.append(error))
            page.on("request", lambda request: page.hosts.add(urlsplit(request.url).netloc))
            page.goto(url)
            return page

        yield open_url
        browser.close()


def read_trace(page, chart, name, axis="y"):
    """The values of a trace, as it is drawn."""
    return page.evaluate(
        "([chart, name, axis]) => document.getElementById(chart).data"
        "?.find((trace) => trace.name === name)?.[axis] ?? [null]",
        [chart, name, axis],
    )


def read_tile_ratio(page):
    """The xApp's RSRP loss over that of hold-last, or None while a tile is empty."""
    texts = page.locator("#loss-xapp, #loss-hold").all_text_contents()
    return None if "–" in texts else float(texts[0]) / max(float(texts[1]), 0.01)


def test_policy_controls_act_and_every_tab_shows_the_current_state(start_demo, open_page, tmp_path):
    (tmp_path / "pass.toml").write_text(
        "[array]\nantennas = 64\n[sounding]\nperiod_ms = 80\n[channel]\nreflections = 0\n"
        f'[[users]]\nlabel = "{LABEL}"\ncount = 4\nspeed_kmh = 100\ndistance_m = 15\n'
    )
    demo = start_demo("pass.toml", "--seconds=900")
    page = open_page(demo.url)
    first_deg = demo.wait_until(lambda: read_trace(page, "angles", "True")[-1])
    demo.wait_until(lambda: read_trace(page, "angles", "Forecast")[-1] not in (None, first_deg))
    demo.wait_until(lambda: any(read_trace(page, "latency", "Latency")))
    demo.wait_until(lambda: (ratio := read_tile_ratio(page)) is not None and ratio < 0.3)
    expect(page.locator("#sounding-period")).to_have_text(re.compile(r"^(7[5-9]|8[0-5])$"))
    expect(page.locator("#map text", has_text=LABEL[:-1]).first).to_be_visible()
    expect(page.locator(".followed").first).to_contain_text(LABEL)
    assert page.locator("a").count() == 0

    page.focus("#observe")
    page.keyboard.press("Space")
    status = page.locator("#policy-status")
    expect(status).to_have_text("A1 policy enforced: adaptive, observe only")
    expect(page.locator("#status")).to_contain_text("Observing only")
    demo.wait_until(lambda: read_trace(page, "fallbacks", "O-RU")[-1] == 100)
    expect(page.locator("#observe")).to_be_focused()
    page.keyboard.press("Space")
    expect(status).to_have_text("A1 policy enforced: adaptive")

    other_page = open_page(demo.url)
    other_page.select_option("#method", "hold")
    expect(status).to_have_text("A1 policy enforced: hold")
    other_page.close()
    expect(page.locator("#method")).to_have_value("hold")
    expect(page.locator("#steering-source")).to_have_text("xApp: hold")
    # A mean since the start would stay below 1, because `adaptive` ran for most of that time.
    demo.wait_until(lambda: (read_tile_ratio(page) or 0) > 0.97)

    assert page.errors == []
    assert page.hosts == {urlsplit(demo.url).netloc}


def test_blockages_departures_and_failures_are_shown(start_demo, open_page, tmp_path):
    user = '[[users]]\nroute = "angles"\npoints = [[0, {}]]\nlabel = "{}"\n'
    scenario = user.format(70, "parked") + user.format(-30, "brief") + "stay_s = 2.5\n"
    (tmp_path / "two.toml").write_text(f"[channel]\nspread_deg = 20\nmoving_share = 0\n{scenario}")
    demo = start_demo("two.toml", "--seconds=900")
    page = open_page(demo.url)
    message = page.locator("#blockage-status")
    page.select_option("#ue", "parked 1")
    page.click("#block")
    expect(message).to_contain_text("parked 1 is blocked since")
    x_m, y_m = demo.wait_until(
        lambda: page.evaluate(
            "() => { const { x, y } = map.data.find((trace) => trace.name === 'Reflection');"
            " return x.length > 1 && [x[2], y[2]]; }"
        )
    )
    assert abs(x_m / y_m) < 0.4  # within 20° of broadside, although the UE is at 70°
    expect(message).to_contain_text("was blocked from")
    start_s, end_s = map(float, re.findall(r"([\d.]+) s", message.inner_text()))
    assert end_s - start_s == pytest.approx(3, abs=1)
    expect(page.locator("#angles .shapelayer path")).to_have_count(1)

    page.select_option("#ue", "brief 2")
    page.click("#block")
    expect(message).to_have_text(re.compile("brief 2 (left the cell at|was not blocked: that UE)"))
    expect(page.locator("#events")).to_have_text(re.compile("brief 2 left.*brief 2 arrived"))
    expect(page.locator("#angles .annotation", has_text="arrival").first).to_be_visible()

    expect(page.locator("#loop-p50")).to_have_text(re.compile(r"\d"))
    demo.find_child("xapp").kill()
    expect(page.locator("#status.error")).to_contain_text("The xApp exited")
    expect(page.locator("#steering-source")).to_have_text("O-RU fallback, no xApp")
    expect(page.locator("#loop-p50")).to_have_text("–")
    demo.find_child("node").kill()
    expect(page.locator("#status.error")).to_contain_text("Failed: a node was stopped")


def test_any_ue_can_be_followed_on_a_phone_also_after_the_run(start_demo, open_page):
    demo = start_demo("--seconds=900", "--nodes=2", "--ues=40", "--antennas=16")
    page = open_page(demo.url, PHONE)
    expect(page.locator("#ue option")).to_have_count(40)
    expect(page.locator("#map-caption")).to_contain_text("16 of them with their beams")

    page.route("**/state?*", lambda route: route.abort())
    expect(page.locator("#status")).to_contain_text("retrying")
    page.unroute("**/state?*")
    expect(page.locator("#status")).to_contain_text("Running")

    demo.popen.terminate()
    expect(page.locator("#status")).to_contain_text("Interrupted at")
    assert demo.wait_for_exit() == 130
    expect(page.locator("#method")).to_be_disabled()
    angles_deg = []
    for node_index in 0, 1:
        page.select_option("#node", index=node_index)
        page.select_option("#ue", index=39)
        expect(page.locator(".followed").first).to_have_text("taxi 40")
        angles_deg.append(read_trace(page, "angles", "True")[-1])
    assert None not in angles_deg
    assert angles_deg[0] != angles_deg[1]

    boxes = page.eval_on_selector_all(
        "#map .textpoint text", "all => all.map(one => one.getBoundingClientRect().toJSON())"
    )
    assert 2 <= len(boxes) < 40
    for a, b in combinations(boxes, 2):
        is_apart = a["right"] <= b["left"] or b["right"] <= a["left"]
        assert is_apart or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    plot_widths = page.eval_on_selector_all(
        ".chart .nsewdrag", "all => all.map(one => one.getBoundingClientRect().width)"
    )
    assert min(plot_widths) > 200
    overflow = "all => all.filter(one => one.scrollWidth > one.clientWidth).length"
    assert page.eval_on_selector_all("html, h2, .tile", overflow) == 0

    page.locator("#angles").scroll_into_view_if_needed()
    box, start_y = page.locator("#angles").bounding_box(), page.evaluate("scrollY")
    swipe_up(page, box["x"] + box["width"] / 2, box["y"] + 0.7 * box["height"])
    page.wait_for_function("(y) => scrollY > y + 20", arg=start_y)


def swipe_up(page, x, y):
    session = page.context.new_cdp_session(page)
    for step in range(10):
        event = {"type": "touchMove" if step else "touchStart"}
        session.send(
            "Input.dispatchTouchEvent", event | {"touchPoints": [{"x": x, "y": y - 10 * step}]}
        )
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_the_site_model_and_saved_soundings_are_shown(start_demo, open_page, tmp_path):
    (tmp_path / "scheduled.toml").write_text(
        '[sounding]\nperiod_ms = 160\nschedule = "xapp"\n[[users]]\ncount = 8\n'
    )
    demo = start_demo("scheduled.toml", "--seconds=900")
    page = open_page(demo.url)
    expect(page.locator("#site-caption")).to_have_text(re.compile(r"; [1-9][\d,]* examples"))
    assert all(0 <= weight <= 100 for weight in read_trace(page, "site", "Weight"))
    page.select_option("#budget", "320")
    expect(page.locator("#policy-status")).to_have_text("A1 policy enforced: adaptive, 320 ms")
    expect(page.locator("#soundings-saved")).to_have_text(re.compile(r"^[45]\d% fewer"))
    assert page.errors == []


def test_an_empty_panel_cell_runs_to_its_end(start_demo, open_page, tmp_path):
    (tmp_path / "panel.toml").write_text("[array]\nantennas = 8\nrows = 4\npolarisations = 2\n")
    demo = start_demo("panel.toml", "--seconds=1", "--ues=0")
    url = demo.url
    (xapp := demo.find_child("xapp")).suspend()  # the scene waits for its subscription
    page = open_page(url)
    expect(page.locator("#status")).to_have_text("Waiting for the loop to close")
    xapp.resume()
    expect(page.locator("#status")).to_have_text("Finished")
    expect(page.locator("#about")).to_contain_text("4 × 8 × 2 panel")
    expect(page.locator("#elevations")).to_be_visible()
    expect(page.locator("#block")).to_be_disabled()
    assert (demo.wait_for_exit(), page.errors) == (0, [])


def test_other_sites_cannot_drive_read_or_frame_it(start_demo):
    demo = start_demo("--seconds=900")
    demo.wait_for_controls()
    address = urlsplit(demo.url)

    def send_request(method, path, body=None, **headers):
        connection = http.client.HTTPConnection(address.hostname, address.port, timeout=60)
        headers = {"Content-Type": headers.pop("content_type", "application/json"), **headers}
        connection.request(method, path, body and json.dumps(body), headers)
        with connection.getresponse() as response:
            connection.close()
            return response

    policy = {"method": "hold", "observe_only": True}
    block = {"node": demo.fetch_state()["run"]["nodes"][0], "ue": 1, "seconds": 1}
    rebound = f"rebound.example:{address.port}"
    for path, body in (("/policy", policy), ("/block", block)):
        assert send_request("POST", path, body, Origin="http://other.example").status == 403
        assert (
            send_request("POST", path, body, Host=rebound, Origin=f"http://{rebound}").status == 403
        )
        assert send_request("POST", path, body, content_type="text/plain").status == 415
        assert send_request("POST", path, {**body, "method": "none"}).status == 400
        assert send_request("GET", path).status == 405
    assert send_request("POST", "/block", {**block, "ue": 99}).status == 404
    assert send_request("POST", "/block", {**block, "attach": 99}).status == 404
    assert send_request("POST", "/policy", {"method": "json:JSONDecoder"}).status == 400
    assert send_request("GET", "/state", Host=rebound).status == 403
    assert "frame-ancestors 'none'" in send_request("GET", "/").headers["Content-Security-Policy"]
    assert demo.fetch_state()["run"]["policy"]["id"] == ""
