import pytest
from playwright.sync_api import expect


@pytest.fixture
def page(served, open_page):
    """The page on a phone's screen."""
    with open_page(served.url, viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True) as opened:
        yield opened


def test_from_upload_to_explanation_by_keyboard(page, served, swatches):
    page.keyboard.press("Tab")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(swatches.photos / "test" / "aaa 0" / "0.png")
    expect(page.locator("#verdict")).to_have_text(served.odd_name)
    expect(page.locator("#verdict")).to_be_focused()
    expect(page.locator("#explanation h3").first).to_contain_text(served.odd_name)
    assert page.get_by_alt_text("A heat map").first.evaluate("image => image.naturalWidth") > 100
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    expect(page.get_by_role("button", name="Take a photo")).to_be_visible()

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#about-name")).to_have_text(served.odd_name)
    expect(page.locator("#facts")).to_contain_text("red50")
    page.locator("#neighbours").get_by_role("button", name="bbb 1").first.click()
    expect(page.locator("#about-name")).to_have_text("bbb 1")


def test_a_bad_upload_is_explained_and_the_next_one_works(page, swatches, write):
    page.set_input_files("#file", write("notes.jpg", "words"))
    expect(page.get_by_role("alert")).to_contain_text("notes.jpg: is not a photo")
    expect(page.locator("#result")).to_be_hidden()
    page.set_input_files("#file", swatches.photos / "test" / "ccc 2" / "0.png")
    expect(page.locator("#verdict")).to_have_text("ccc 2")
    expect(page.locator("#problem")).to_be_empty()


@pytest.mark.parametrize(
    ("kind", "event", "field"), [("paste", "ClipboardEvent", "clipboardData"), ("drop", "DragEvent", "dataTransfer")]
)
def test_pasting_or_dropping_and_then_narrowing(page, swatches, kind, event, field):
    page.get_by_text("Browse or narrow").click()
    expect(page.get_by_role("checkbox")).to_have_count(27)
    page.evaluate(
        f"""bytes => {{
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], "a.png"));
            document.dispatchEvent(new {event}("{kind}", {{ {field}: data }}));
        }}""",
        list((swatches.photos / "test" / "ccc 2" / "0.png").read_bytes()),
    )
    expect(page.locator("#verdict")).to_have_text("ccc 2")
    page.get_by_label("Find").fill("YYY")
    expect(page.get_by_role("checkbox")).to_have_count(1)
    page.get_by_role("checkbox").check()
    expect(page.locator("#predictions th")).to_have_text(["yyy 24"])
    expect(page.locator("#verdict")).to_contain_text("Unknown")
