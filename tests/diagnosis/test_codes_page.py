from pathlib import Path

from turngraph.diagnosis.codes_page import codes_page


def test_the_page_of_codes_is_what_the_rules_say():
    page = Path(__file__).parents[2] / "docs" / "diagnosis-codes.md"
    remedy = "Run: python -m turngraph.diagnosis.codes_page > docs/diagnosis-codes.md"
    assert page.read_text(encoding="utf-8") == codes_page(), remedy
