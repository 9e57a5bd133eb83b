"""The page, in a real browser."""

import pytest
from selenium.webdriver import Keys

# The model is shown the capitals, which it leaves as they are. The script goes round it.
SHOWN = '<IMG SRC=X ONERROR="ALERT(1)"> SOME &AMP; <B> WORDS'
MARKUP = f"{SHOWN}<script>document.title=2</script>"


@pytest.fixture
def page(browser, start):
    def page(**options):
        server = start(**options)
        browser.get_log("browser")
        browser.get(server.url)
        return server

    yield page
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    browser.get("about:blank")


def text_of(browser, name):
    return browser.find_element("id", name).get_property("textContent")


def paste(browser, text):
    browser.find_element("id", "source").click()
    browser.execute_cdp_cmd("Input.insertText", {"text": text})


def test_markup_stays_text_and_nothing_comes_from_elsewhere(browser, page, until):
    server = page(source_lang='"><b id="injected">')
    paste(browser, MARKUP)
    until(lambda: text_of(browser, "translation") == MARKUP)
    assert text_of(browser, "original") == SHOWN
    assert SHOWN + "!!" in text_of(browser, "alternatives")
    assert text_of(browser, "source-language") == '"><b id="injected">'
    assert not browser.find_elements("css selector", "body :is(img, script, b)")
    assert browser.title.startswith("Translate")
    assert browser.get_log("browser") == []
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    assert {entry["name"] for entry in loaded} == {
        f"{server.url}/{name}" for name in ("page.css", "page.js", "translate")
    }


def test_paragraphs_and_alternatives_from_the_keyboard_alone(browser, page, until):
    def press(*keys):
        for key in keys:
            browser.switch_to.active_element.send_keys(key)

    page()
    assert text_of(browser, "target-language") == "German"
    until(lambda: browser.switch_to.active_element.tag_name == "textarea")
    press("Hi there. Go on.\n\nStop.")
    until(lambda: text_of(browser, "translation") == "HI THERE. GO ON.\n\nSTOP.")
    assert text_of(browser, "time").startswith("3 sentences in ")
    press(Keys.TAB, Keys.TAB, Keys.TAB, Keys.ENTER)  # Clear, the first sentence, the second.
    assert text_of(browser, "original") == "Go on."
    press(Keys.TAB, Keys.ENTER, Keys.ESCAPE)
    assert text_of(browser, "translation") == "HI THERE. GO ON.!\n\nSTOP."
    assert browser.switch_to.active_element.text == "GO ON.!"


def test_an_input_method_is_left_to_finish(browser, page, until):
    server = page(source_lang="zh", target_lang="zh")
    browser.find_element("id", "source").click()
    composing = {"text": "ni hao", "selectionStart": 6, "selectionEnd": 6}
    browser.execute_cdp_cmd("Input.imeSetComposition", composing)
    browser.execute_async_script("setTimeout(arguments[0], 600)")  # After the page's own timer.
    browser.execute_cdp_cmd("Input.insertText", {"text": "你好。再见。"})
    until(lambda: text_of(browser, "translation") == "你好。再见。")
    assert server.model.batches == [["你好。", "再见。"]]


def test_a_late_answer_does_not_fill_a_cleared_page(browser, page, until):
    server = page()
    server.model.gate.clear()
    paste(browser, "slow")
    until(lambda: server.model.batches)
    browser.find_element("id", "clear").click()
    until(lambda: server.metric('tfm_requests_total{route="translate",status="499"}'))
    assert text_of(browser, "translation") == text_of(browser, "error") == ""


def test_a_phone_needs_no_sideways_scrolling_and_shows_refusals(browser, page, until):
    phone = {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    page(max_characters=100)
    paste(browser, "w" * 100)
    until(lambda: text_of(browser, "translation"))
    for name in ("source", "translation", "alternatives"):
        box = browser.find_element("id", name)
        assert 260 < box.get_property("scrollWidth") <= 320 - box.rect["x"]
    paste(browser, "w")
    until(lambda: "the most is 100" in browser.find_element("id", "error").text)
    assert text_of(browser, "translation") == ""


def test_a_language_keeps_its_region(browser, page):
    page(source_lang="zh-TW", target_lang="pt-BR")
    marked = [browser.find_element("id", name) for name in ("source", "translation")]
    assert [element.get_attribute("lang") for element in marked] == ["zh-TW", "pt-BR"]
