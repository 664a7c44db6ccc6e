import pytest

from tapehead.transcripts.formats import gemini_cli, gemini_parts
from tapehead.transcripts.formats.base import counts

PICTURE = {"inlineData": {"mimeType": "image/png", "data": "aGk="}}
ANSWER = {"functionResponse": {"id": "c1", "name": "read_file", "response": {"output": "Read."}, "parts": [PICTURE]}}


@pytest.mark.parametrize("parts", [[ANSWER], gemini_cli._result({"id": "c1", "name": "read_file", "result": [ANSWER]})])
def test_an_image_inside_a_tool_s_answer_is_part_of_its_result(parts):
    [result] = gemini_parts.message("user", parts)["content"]
    source = {"type": "base64", "media_type": "image/png", "data": "aGk="}
    assert result["content"] == [{"type": "text", "text": "Read."}, {"type": "image", "source": source}]


def test_a_count_that_is_no_number_is_zero():
    assert counts({"a": "\ud800x", "b": "12", "c": [1]}, "a", "b", "c", "d") == [0, 12, 0, 0]
