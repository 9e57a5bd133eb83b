import pytest

from tfm_paper.errors import UserError


def srt(*texts, pause=100):
    return "\n".join(
        f"{n + 1}\n00:00:{2 * n:02},{pause:03} --> 00:00:{2 * n + 2:02},000\n{text}\n"
        for n, text in enumerate(texts)
    )


def test_vtt_keeps_all_but_its_cues_text(translate):
    source = (
        "WEBVTT - a title\n\nNOTE a note\n\nSTYLE\n::cue { color: red }\n\nintro\n"
        "00:04.100 --> 00:07.250 align:start position:10%\n"
        "<v Anna Lee>cats &amp; <c.red>dogs</c> <00:05.000>run\n\n00:08.000 --> 00:09.000\n"
    )
    expected = source.replace("cats", "CATS").replace("dogs", "DOGS").replace("run", "RUN")
    assert translate(source, "vtt") == expected


def test_stray_spaces_hide_no_cue(translate):
    source = srt("a dog", "A cat").replace("\n", " \n")
    assert translate(source, "srt") == source.replace("a dog", "A DOG").replace("cat", "CAT")
    from_youtube = "WEBVTT\n\n00:01.000 --> 00:02.000\n \na dog\n"
    assert translate(from_youtube, "vtt") == from_youtube.replace("a dog", "A DOG")


def test_each_speaker_is_translated_alone_and_keeps_the_dash(translate, sentences):
    source = srt("{\\an8}<i>- are you\nthere</i>\n-yes I am")
    assert sentences(source, "srt") == ["are you there", "yes I am"]
    assert translate(source, "srt") == srt("{\\an8}<i>- ARE YOU\nTHERE</i>\n-YES I AM")


def test_a_sentence_over_lines_and_cues_is_translated_whole_and_shared_out(translate):
    answers = {"A man is riding a red bike in the park.": "Ein Mann fährt ein rotes Rad im Park."}
    found = translate(srt("A man is\nriding a red bike", "in the park."), "srt", answers.get)
    assert found == srt("Ein Mann fährt\nein rotes", "Rad im Park.")


def test_chinese_is_wrapped_between_characters_and_no_cue_is_left_empty(translate):
    assert translate(srt("A dog\nruns."), "srt", lambda _: "一只狗跑。") == srt("一只\n狗跑。")
    assert translate(srt("Come", "on."), "srt", lambda _: "Los.") == srt("Los.", "Los.")


def test_a_line_that_has_grown_too_wide_is_wrapped(translate):
    half = "Wort " * 4 + "Wort"
    assert translate(srt("Hi."), "srt", lambda _: f"{half} {half}") == srt(f"{half}\n{half}")


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("vtt", "00:01.000 --> 00:02.000\na", "line 1 is not WebVTT"),
        ("vtt", "WEBVTT\n\n00:01 --> 00:02\na\n", "line 3 does not have a cue's times"),
        ("srt", "just\nsome\ntext", "line 1 is not SRT"),
        ("srt", srt("a", "b").replace("2,100 -->", "2,100 ->"), "line 6 does not have"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(translate, format, text, message):
    with pytest.raises(UserError, match=message):
        translate(text, format)
