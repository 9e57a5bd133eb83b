"""The page, in a browser."""

import dataclasses

import numpy as np
import pytest

from tfm_paper.explain.trace import Beam, Candidate, Finished

webdriver = pytest.importorskip("selenium.webdriver")

MARKUP = '</script><!--<img/src=x/onerror=alert(1)>"&amp;$data'


@pytest.fixture
def show(browser, tmp_path):
    """Opens an explanation, and afterwards requires a silent console and no request."""

    def show(explanation):
        explanation.save(tmp_path / "page.html")
        browser.get((tmp_path / "page.html").as_uri())

    browser.get_log("browser")
    yield show
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return browser.execute_script(script, selector)


def find(browser, selector, index=0):
    found = browser.find_elements("css selector", selector)[index]
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", found)
    return found


def column(browser, number):
    cells = texts(browser, f"#worked tbody td:nth-child({number})")
    plain = str.maketrans({"−": "-", "∞": "inf", "%": None, "<": None})
    return [float(cell.translate(plain)) for cell in cells]


@pytest.mark.parametrize("kind", ["encoder", "decoder", "cross"])
def test_the_formula_is_worked_for_what_the_reader_clicks(show, browser, explanation, kind):
    show(explanation)
    find(browser, f"#kinds [value={kind}]").click()
    find(browser, "#overview button", 2).click()  # Layer 2, head 1.
    find(browser, "#lines .queries button", 3).click()

    trace = explanation.attention[kind]
    products = trace.keys[1, 0] @ trace.queries[1, 0, 3]
    scaled = products / np.sqrt(trace.keys.shape[-1])
    np.testing.assert_allclose(column(browser, 3), products, atol=0.05)
    np.testing.assert_allclose(column(browser, 4), scaled, atol=0.02)
    np.testing.assert_allclose(
        column(browser, 5), np.where(trace.mask[3], scaled, -np.inf), atol=0.02
    )
    np.testing.assert_allclose(column(browser, 6), 100 * trace.weights[1, 0, 3], atol=0.11)
    assert not find(browser, "#custom-note").is_displayed()


def test_the_lines_follow_the_pointer(show, browser, explanation):
    def rows_with_lines():
        script = """const canvas = document.querySelector("#lines canvas");
            const edge = new OffscreenCanvas(1, canvas.height).getContext("2d");
            edge.drawImage(canvas, 0, 0);
            return [...edge.getImageData(0, 0, 1, canvas.height).data]"""
        opacity = np.array(browser.execute_script(script))[3::4]
        return np.flatnonzero(opacity.reshape(len(explanation.source_ids), -1).any(1)).tolist()

    show(explanation)
    find(browser, "#all-heads").click()
    assert len(rows_with_lines()) == len(explanation.source_ids)
    word = find(browser, "#lines .queries button", 7)
    webdriver.ActionChains(browser, duration=0).move_to_element(word).perform()
    assert rows_with_lines() == [7]


def test_stepping_shows_the_beams_and_their_fates(show, browser, explanation):
    show(explanation)
    find(browser, "#next").click()
    candidates = [candidate for beam in explanation.steps[1] for candidate in beam.candidates]
    assert texts(browser, ".beam td:first-child") == [one.piece for one in candidates]
    assert texts(browser, ".beam td:last-child") == [one.fate for one in candidates]
    assert texts(browser, "#written bdi") == explanation.finished[0].pieces


def test_weights_of_another_formula_are_shown_as_such(show, browser, explanation):
    encoder = explanation.attention["encoder"]
    own = dataclasses.replace(encoder, weights=encoder.weights[..., ::-1])
    show(dataclasses.replace(explanation, attention=explanation.attention | {"encoder": own}))
    assert find(browser, "#custom-note").is_displayed()
    np.testing.assert_allclose(column(browser, 6), 100 * encoder.weights[0, 0, -2], atol=0.3)
    np.testing.assert_allclose(column(browser, 7), 100 * own.weights[0, 0, -2], atol=0.11)


@pytest.fixture
def marked_up(explanation):
    """Markup in every place that holds the user's text."""
    return dataclasses.replace(
        explanation,
        text=MARKUP,
        translation=MARKUP,
        source_pieces=[MARKUP] * len(explanation.source_ids),
        decoder_pieces=[MARKUP] * len(explanation.decoder_ids),
        steps=[[Beam([MARKUP], 0.0, [Candidate(MARKUP, 0.5, "finished")])]],
        finished=[Finished([MARKUP], MARKUP, -1.0)],
    )


def test_markup_stays_text(show, browser, marked_up):
    show(marked_up)
    assert texts(browser, "#text, #translation, #tree text, #finished td + td") == [MARKUP] * 4
    assert set(texts(browser, "bdi")) == {MARKUP}
    assert not texts(browser, "img")


def test_a_notebook_gets_the_page_in_a_sandbox(browser, marked_up, tmp_path):
    (tmp_path / "cell.html").write_text(f"<meta charset=utf-8>{marked_up._repr_html_()}", "utf-8")
    browser.get((tmp_path / "cell.html").as_uri())
    assert len(texts(browser, "body *")) == 1
    browser.switch_to.frame(0)
    try:
        assert texts(browser, "#text") == [MARKUP]
        assert browser.execute_script("return origin") == "null"
    finally:
        browser.switch_to.default_content()
