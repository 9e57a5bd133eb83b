import pytest

from tfm_paper.errors import UserError


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<p>\n  A man is\n  riding a\n  bike.\n</p>", ["A man is riding a bike."]),
        ("<nav><a>Dogs</a><a>Cats</a>\n<a>more</a></nav>", ["Dogs", "Cats", "more"]),
        ("<span><span>Price</span> <span>Size</span></span>", ["Price", "Size"]),
        ("Pets: <a>dogs</a><a>cats</a>", ["Pets: dogs", "cats"]),
        ("<b>Red</b> <i>bikes</i>", ["Red bikes"]),
        ("See <a>Anna</a> <a>Lee</a> run.", ["See Anna Lee run."]),
        ("<li>One<li>Two<br>Three", ["One", "Two", "Three"]),
        ('<h1>Title<a href="#t">¶</a></h1>', ["Title"]),
        ("<td>Cell</td><td>It&#39;s&#32;caf&eacute;</td>", ["Cell", "It's café"]),
        ("<noscript><p>Turn <b>it</b> on</p></noscript>", ["Turn it on"]),
    ],
)
def test_what_makes_one_sentence(sentences, page, expected):
    assert sentences(page, "html") == expected


@pytest.mark.parametrize(
    "kept",
    [
        '<p translate="no">a <b>dog</b> <img alt="a cat"></p>',
        '<span class="x notranslate">red house</span>',
        '<span lang="fr">mon ami</span>',
        "<code>git <b>add</b></code>",
        "<pre>a dog\n  runs</pre>",
        "<script>\nlet a = '<p>dog</p>';\n</script>",
        "<style>\np { color: red }\n</style>",
        "<textarea>a dog</textarea>",
        '<img\n  src="dog.png"\n  class=wide>',
        "<!-- a <b>note</b>\n-->",
        '<svg viewBox="0 0 1 1"><text>a dog</text></svg>',
        "{{ user.age > 3 }}",
        "{% if a < b %}",
        "https://example.org/?a=1&b=2",
        "&lt;p&gt;",
    ],
)
def test_what_is_not_prose_stays_as_it_is(translate, kept):
    assert translate(f"<div>one {kept} two</div>", "html") == f"<div>ONE {kept} TWO</div>"


def test_an_exclusion_ends_where_a_browser_ends_its_element(translate):
    page = "<p translate=no>a <i translate=yes>b</i> c<p>d<ul><li translate=no>e<li>f</ul>g"
    expected = "<p translate=no>a <i translate=yes>B</i> c<p>D<ul><li translate=no>e<li>F</ul>G"
    assert translate(page, "html") == expected


def test_attributes_that_people_read_are_translated_and_escaped(translate):
    page = "see <img SRC=dog.png alt='a dog' :viewBox=x> <input type=submit value=go> it"
    assert translate(page, "html", lambda text: text.replace("dog", '"Hund"').upper()) == (
        'SEE <img SRC=dog.png alt="A &quot;HUND&quot;" :viewBox=x> '
        '<input type=submit value="GO"> IT'
    )
    sent_to_the_server = "<input type=submit name=action value=go><input value=text>"
    assert translate(sent_to_the_server, "html") == sent_to_the_server


@pytest.mark.parametrize(
    ("target", "page", "expected"),
    [
        ("de", "<html><p lang=en>é", '<html lang="de"><p lang="de">É'),
        ("German", "<html lang='en-US'>", '<html lang="de">'),
        ("ar", "<html lang=en>", '<html dir="rtl" lang="ar">'),
        ("", "<html lang=en><head></head>é", '<html lang=en><head><meta charset="utf-8"/></head>É'),
        ("", "<head><meta charset=latin1></head>é", '<head><meta charset="utf-8"></head>É'),
    ],
)
def test_a_page_declares_its_new_language_and_encoding(translate, target, page, expected):
    assert translate(page, "html", target_lang=target) == expected


def test_escaped_text_stays_escaped_whatever_an_attribute_holds(translate):
    page = 'a {{&lt;img&gt;}} <b data-x="{{<img>}}">dog</b> runs'
    assert translate(page, "html") == 'A {{&lt;img&gt;}} <b data-x="{{<img>}}">DOG</b> RUNS'


def test_a_tag_that_is_cut_off_is_not_lost(translate):
    assert translate('<p>a dog <a href="x', "html") == '<p>A DOG <a href="x'


def test_deep_nesting_is_refused_with_its_line(translate):
    with pytest.raises(UserError, match="line 201 is nested more than 200 levels"):
        translate("<div>\n" * 300, "html")
