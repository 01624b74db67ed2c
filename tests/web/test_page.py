"""`serve`'s page, in Chromium, on a phone's screen."""

import csv
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import fieldmark

WIDTH = 390
WATCH_SHIFTS = """() => {
    window.shifted = 0;
    new PerformanceObserver((list) => list.getEntries().forEach((each) => (window.shifted += each.value)))
        .observe({ type: "layout-shift" });
}"""


@pytest.fixture(scope="module")
def tab(served, open_page):
    """The tests share one, since each new tab costs a second."""
    with open_page(served.url, viewport={"width": WIDTH, "height": 740}, is_mobile=True, has_touch=True) as opened:
        opened.on("request", lambda request: request.url.endswith("api/photos") and opened.uploads.append(request))
        yield opened


@pytest.fixture
def page(served, tab):
    tab.context.set_offline(False)
    tab.goto(f"{served.url}icon.svg")
    tab.evaluate("() => sessionStorage.clear()")
    tab.goto(served.url)
    tab.uploads = []
    expect(tab.locator("#home")).to_be_visible()
    yield tab
    assert tab.evaluate("() => document.documentElement.scrollWidth") == WIDTH


@pytest.fixture
def photo_of(swatches):
    return lambda name: swatches.photos / "test" / name / "0.png"


def answer(page, photo):
    page.set_input_files("#file", photo)
    expect(page.locator("#marks .marked")).to_be_visible()


def tick(page, *names):
    for name in names:
        page.get_by_role("checkbox", name=name).check()
    expect(page.locator("[aria-busy=true]:visible")).to_have_count(0)


def test_from_upload_to_comparison_by_keyboard(page, served, photo_of):
    def press(target):
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("target => target === document.activeElement"):
                return page.keyboard.press("Enter")
        raise AssertionError("Tab never reaches it.")

    expect(page.get_by_role("button", name="Take a photo")).to_be_visible()
    with page.expect_file_chooser() as chooser:
        press(page.locator("#choose"))
    chooser.value.set_files(photo_of("aaa 0"))
    expect(page.locator("#verdict")).to_have_text(f"This is very likely {served.odd_name}.")
    expect(page.locator("#verdict")).to_be_focused()
    expect(page.locator("#marks .marked .badge").first).to_be_in_viewport()
    heat_map = page.get_by_alt_text("A heat map").first
    expect(heat_map).to_be_hidden()
    press(page.locator("#technical summary"))
    assert heat_map.evaluate("image => image.naturalWidth") > 100
    press(page.locator("#predictions a").first)
    expect(page.locator("#article h1")).to_have_text(served.odd_name)
    expect(page.locator("#article h1")).to_be_focused()
    expect(page.get_by_alt_text("A detail of").first).to_be_visible()
    press(page.locator("#look-alikes .compare").first)
    expect(page.locator("#article h1")).to_contain_text(f"{served.odd_name} or ")
    assert (page.locator("img[src=x]").count(), len(page.uploads)) == (0, 1)


@pytest.mark.parametrize(
    ("kind", "event", "field"), [("paste", "ClipboardEvent", "clipboardData"), ("drop", "DragEvent", "dataTransfer")]
)
def test_three_photos_get_an_answer_each_and_a_safe_table(page, photo_of, kind, event, field):
    files = {"=1+1.png": "ccc 2", 'pö, "b".png': "sss 18", "c.png": "bbb 1"}
    contents = {name: list(photo_of(shown).read_bytes()) for name, shown in files.items()} | {"notes.pdf": [37]}
    page.evaluate(
        f"""files => {{
            const data = new DataTransfer();
            for (const [name, bytes] of Object.entries(files)) data.items.add(new File([new Uint8Array(bytes)], name));
            document.dispatchEvent(new {event}("{kind}", {{ {field}: data }}));
        }}""",
        contents,
    )
    expect(page.locator("#photos b")).to_have_text([*files.values(), "Could not be used"])
    expect(page.locator("#photos li")).to_contain_text(list(contents))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the table").click()
    *rows, failed = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["image"], row["class"], row["unknown"]) for row in rows] == [
        ("'=1+1.png", "ccc 2", "false"),
        ('pö, "b".png', "sss 18", "false"),
        ("c.png", "bbb 1", "false"),
    ]
    assert (failed["class"], "not a photo" in failed["error"], len(page.uploads)) == ("", True, 4)

    picture = page.locator("#photos img").first.evaluate("image => image.src")
    with page.expect_response(picture):
        page.get_by_role("button", name="Remove =1+1.png").click()
    expect(page.locator("#photos li")).to_have_count(3)
    assert page.request.get(picture).status == 404


def test_back_and_reload_lose_nothing(page, photo_of):
    answer(page, photo_of("ccc 2"))
    page.get_by_text("Narrow down").click()
    tick(page, "ccc 2", "bbb 1")
    page.locator("#predictions").get_by_role("link", name="ccc 2", exact=True).click()
    expect(page).to_have_url(re.compile("#/class/ccc%202$"))
    neighbour = page.locator("#look-alikes th a").first
    name = neighbour.inner_text()
    neighbour.click()
    expect(page.locator("#article h1")).to_have_text(name)
    page.reload()
    expect(page.locator("#article h1")).to_have_text(name)
    page.go_back()
    expect(page.locator("#article h1")).to_have_text("ccc 2")
    page.go_back()
    expect(page.locator("#marks .marked")).to_be_visible()
    page.reload()
    expect(page.locator("#marks .marked")).to_be_visible()
    expect(page.locator("#verdict")).to_have_text("This is very likely ccc 2.")
    expect(page.locator("#note")).to_contain_text("among the 2 classes that you ticked")
    assert (page.locator("#ticks :checked").count(), len(page.uploads)) == (2, 1)


def test_a_photo_of_none_of_the_ticked_classes_offers_them_all(page, photo_of):
    page.get_by_text("Narrow down").click()
    tick(page, "xxx 23", "yyy 24", "zzz 25")
    answer(page, photo_of("ccc 2"))
    expect(page.locator("#verdict")).to_have_text("This looks like none of the 3 classes that you ticked.")
    assert "%" not in page.locator("main").inner_text()
    page.get_by_role("button", name="Try all classes").click()
    expect(page.locator("#verdict")).to_have_text("This is very likely ccc 2.")
    tick(page, "ccc 2")
    expect(page.locator("#note")).to_contain_text("You ticked no other class. Among all 27, it has")
    assert ("%" in page.locator("#predictions").inner_text(), len(page.uploads)) == (False, 1)


def test_nothing_moves_as_answers_arrive_or_under_a_finger(page, photo_of):
    held = []
    page.route("**/answer", lambda route: held.append(route))
    with page.expect_request("**/answer"):
        page.set_input_files("#file", photo_of("ccc 2"))
    page.wait_for_timeout(100)
    page.evaluate(WATCH_SHIFTS)
    page.unroute("**/answer")
    expect(page.locator("#marks .marked")).to_be_visible()
    page.wait_for_timeout(100)
    assert (len(held), page.evaluate("() => shifted")) == (1, 0)

    page.get_by_text("Narrow down").click()
    boxes = [page.get_by_role("checkbox", name=name) for name in ("xxx 23", "yyy 24", "zzz 25")]
    boxes[1].evaluate("box => box.scrollIntoView({ block: 'center' })")
    places = [box.bounding_box() for box in boxes]
    for place in places:
        page.touchscreen.tap(place["x"] + 5, place["y"] + 5)
        expect(page.locator("[aria-busy=true]:visible")).to_have_count(0)
    expect(page.locator("#verdict")).to_contain_text("none of the 3 classes")
    expect(page.locator("#verdict")).to_be_in_viewport()
    assert [box.bounding_box()["y"] for box in boxes] == pytest.approx([place["y"] for place in places], abs=2)


def test_a_bad_file_is_explained_in_view_and_the_next_one_works(page, photo_of, write):
    answer(page, photo_of("bbb 1"))
    page.get_by_text("Narrow down").click()
    page.get_by_role("checkbox").last.scroll_into_view_if_needed()
    for content, cause in (("%PDF", "notes.pdf: is not a photo"), (bytes(3_000_000), "The upload is over 0.5 MB")):
        page.set_input_files("#file", write("notes.pdf", content))
        expect(page.get_by_role("alert").filter(has_text=cause)).to_be_in_viewport(ratio=1)
    answer(page, photo_of("ccc 2"))
    expect(page.locator("#headline")).to_contain_text("very likely ccc 2")
    expect(page.locator("#unreadable")).to_be_empty()


def test_the_answer_outlasts_the_server_and_a_forgotten_photo_is_sent_again(page, served, photo_of):
    answer(page, photo_of("ccc 2"))
    address = served.url + page.locator("#marks image").get_attribute("href")
    page.context.set_offline(True)
    page.get_by_text("Narrow down").click()
    tick(page, "zzz 25")
    expect(page.locator("#problem")).to_contain_text("The answer is from before your last change")
    expect(page.locator("#problem")).to_be_in_viewport(ratio=1)
    expect(page.locator("#verdict")).to_have_text("This is very likely ccc 2.")
    page.context.set_offline(False)
    assert page.request.delete(address).json() == {"was_held": True}
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#verdict")).to_have_text("This does not look like zzz 25, which you ticked.")
    assert (page.locator("#problem").inner_text(), len(page.uploads)) == ("", 2)

    # After a reload the page no longer has the file to send.
    page.request.delete(served.url + page.locator("#marks image").get_attribute("href"))
    page.reload()
    expect(page.locator("#problem")).to_contain_text("Choose it again")
    expect(page.locator("#verdict")).to_contain_text("zzz 25")


def test_a_tapped_answer_counts_as_given_does(page, served, swatches):
    classifier = fieldmark.load(served.model)
    twins = classifier.query(swatches.photos / "test" / "qqq 16")
    doubtful = min(twins, key=lambda each: each["predictions"][0]["probability"])["image"]

    def shown(given):
        (found,) = classifier.query(doubtful, given=given)
        expect(page.locator("#predictions .number").first).to_have_text(f"{found['predictions'][0]['probability']:.1%}")
        return found

    answer(page, doubtful)
    before = shown([])
    fact, value = before["ask"][0]["fact"], before["ask"][0]["values"][0]
    expect(page.locator("#question")).to_have_text(f"Can you tell its {fact}?")
    page.get_by_role("button", name="Help it with a question").tap()
    expect(page.locator("#replies")).to_be_in_viewport()
    page.locator("#replies").get_by_role("button", name=value, exact=True).tap()
    assert shown([f"{fact}={value}"])["predictions"] != before["predictions"]
    page.get_by_role("button", name=f"Take back {fact}: {value}").tap()
    shown([])
    page.get_by_role("button", name="Not sure", exact=True).tap()
    expect(page.locator("#question")).not_to_contain_text(fact)

    page.get_by_text("Add something that you know").click()
    page.locator("#fact").select_option("mix")
    page.locator("#picked").select_option("blue")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("#given")).to_contain_text("mix: blue")
    shown(["mix=blue"])
    page.locator("#picked :checked").evaluate("option => (option.value = 'mauve')")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("#problem")).to_contain_text("That was not added: no class has the mix 'mauve'.")
    expect(page.locator("#given")).to_have_text("mix: blue ×")
    assert len(page.uploads) == 1


def test_the_guide_is_searched_and_any_two_classes_have_an_address(page, served):
    page.get_by_role("link", name="Guide").click()
    links = page.locator("#index").get_by_role("link")
    expect(links).to_have_count(27)
    page.locator("#find").fill(" 24  YYY ")
    expect(links).to_have_text(["yyy 24"])
    page.locator("#find").fill("dodo ")
    expect(page.locator("#index")).to_contain_text("No class matches “dodo”.")
    page.locator("#find").fill("")
    links.last.click()
    page.get_by_label("Or any other").select_option("ccc 2")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#article h1")).to_contain_text(" or ccc 2")
    page.go_back()
    page.go_back()
    expect(links.last).to_be_in_viewport()

    page.goto(f"{served.url}#/compare/zzz%2025/CCC_2")
    expect(page.locator("#article h1")).to_have_text("zzz 25 or ccc 2")
    family = page.locator("#article tr", has_text="family").first.locator("td")
    expect(family).to_have_text(["red205", "red50"])
    page.goto(f"{served.url}#/class/dodo")
    expect(page.locator("#article h1")).to_have_text("There is no such class.")


def test_each_theme_has_contrast(page):
    def luminance(colour):
        shares = np.array([int(colour[n : n + 2], 16) for n in (1, 3, 5)] if colour != "#fff" else [255] * 3) / 255
        return np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4) @ (0.2126, 0.7152, 0.0722)

    def of(*names):
        read = "name => getComputedStyle(document.body).getPropertyValue(name)"
        return np.array([luminance(page.evaluate(read, f"--{name}")) + 0.05 for name in names])

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        ratios = of("paper", "card", "tint")[:, None] / of("ink", "muted", "accent", "doubt", "warning")
        assert (ratios if scheme == "light" else 1 / ratios).min() > 4.5
