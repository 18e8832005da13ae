"""promptfoo's tests as prompts and checks. Verdicts on text are those of promptfoo 0.121.20."""

import csv
from dataclasses import replace

import pytest

from skillratchet.base.json_text import text_of
from skillratchet.cases.readers.case_files import read_case_file
from skillratchet.contracts.evaluation import SchemaGrader, TextGrader
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from tests.support import write

DAYS = {"type": "contains", "value": "30 days"}
POLITE = {"type": "llm-rubric", "value": "is polite"}
SKILL = "---\nname: shop\ndescription: Answers.\n---\nBe brief."


@pytest.fixture
def read(tmp_path):
    def read(*assertions, test=(), files=(), **config):
        for name, content in dict(files).items():
            write(tmp_path / name, content)
        own = {"description": "t", "vars": {"q": "Hi"}, "assert": list(assertions), **dict(test)}
        config = {"prompts": ["{{q}}"], "tests": [own], **config}
        return read_case_file(write(tmp_path / "config.json", config)).cases[0]

    return read


def passes(case, reply):
    assert (case.format, case.unsupported) == ("promptfoo", ())

    def holds(check):
        settings = {k: v for k, v in check.items() if k not in ("expected", "negate", "label")}
        model = SchemaGrader if check["kind"] == "json_schema" else TextGrader
        expected = check.get("expected")
        seen = replace(case, expected=text_of(expected), written=(None, expected))
        grader = GRADERS.create(model.model_validate(settings))
        grader.check_case(seen)
        return grader.matches(seen, reply) != check.get("negate", False)

    return all(map(holds, case.checks))


@pytest.mark.parametrize(
    ("kind", "value", "good", "bad"),
    [
        ("equals", "Yes", "Yes", "yes"),
        ("equals", 5.0, "5", "5.0"),
        ("equals", "", "", "a"),
        ("equals", {"a": True}, '{ "a": true }', '{"a": 1}'),
        ("equals", [], "[]", "{}"),
        ("contains", 30, "in 30 days", "thirty"),
        ("contains", " cat ", "the cat sat", "a catalog"),
        ("icontains", "don't", "DON'T", "don\u2019t"),
        ("contains-all", ["a.", "b"], "b\na.", "a."),
        ("contains-all", '"a, b", c', "c a, b", "a b c"),
        ("icontains-all", ["a.", "b"], "B\nA.", "Ab"),
        ("contains-any", "a|b, c", "a|b", "a"),
        ("icontains-any", ["x", 7], "X", "y"),
        ("starts-with", "1.", "1. Go", "Go\n1."),
        ("is-json", None, "[1]", "one"),
        ("is-json", "required: [a]", '{"a": 1}', "{}"),
        ("is-json", {"items": [{"type": "string"}]}, '["a", 1]', "[1]"),
        ("regex", r"^\d\w$", "1a", "\u0663a"),
        ("regex", r"\bt", "\u00e9t", "at"),
        ("regex", r"(?<n>a+)-\k<n>$", "a-a", "a-b"),
        ("regex", r"^(x)?\1y", "y", "xy"),
        ("regex", r"a[^]b", "a\nb", "ab"),
        ("regex", r"a.b|[]", "a b", "a\rb"),
        ("regex", r"^[\w-.]+$", "a-b.c", "a,b"),
        ("regex", r"^[\W[]+$", "[\u00e9]", "[a]"),
        ("regex", r"\Aa{,2}\p{L}", "Aa{,2}p{L}", "aab"),
        ("regex", r"a\cJ\u0062", "a\nb", "acJb"),
    ],
)
def test_an_assertion_and_its_opposite_keep_their_verdicts(read, kind, value, good, bad):
    case, opposite = (read({"type": p + kind, "value": value}) for p in ("", "not-"))
    assert (passes(case, good), passes(case, bad)) == (True, False)
    assert (passes(opposite, good), passes(opposite, bad)) == (False, True)
    assert opposite.checks[0]["label"].startswith(f"not-{kind}")


def test_json_in_a_code_fence_is_not_json(read):
    assert not passes(read({"type": "is-json"}), "```json\n{}\n```")


@pytest.mark.parametrize(
    ("kind", "value", "wanted"),
    [
        ("skill-used", "pdf", [("pdf", None)]),
        ("skill-used", {"name": "pdf", "max": 0}, [("pdf", True)]),
        ("not-skill-used", ["pdf", "docx"], [("pdf", True), ("docx", True)]),
    ],
)
def test_skills_used(read, kind, value, wanted):
    checks = read({"type": kind, "value": value}).checks
    assert [(c["kind"], c["name"], c.get("negate")) for c in checks] == [
        ("skill_used", *pair) for pair in wanted
    ]


@pytest.mark.parametrize(
    ("assertion", "around"),
    [
        ({"type": "assert-set", "assert": [DAYS]}, {}),
        ({**DAYS, "weight": 3, "metric": "m"}, {"test": {"threshold": 0.5}}),
        ({**DAYS, "value": "{{n}} days"}, {"defaultTest": {"vars": {"n": 30}}}),
        ({**DAYS, "value": "file://v.txt"}, {"files": {"v.txt": "30 days\r\n"}}),
        ({"$ref": "#/assertionTemplates/d"}, {"assertionTemplates": {"d": DAYS}}),
        (
            {"$ref": "a/t.json#/d", "value": "30 days"},
            {"files": {"a/t.json": {"d": {**DAYS, "value": "x"}}}},
        ),
        ("file://a.json", {"files": {"a.json": '[{"type": "contains", "value": "30 days"}]'}}),
        ([], {"defaultTest": {"assert": [DAYS]}}),
        ([], {"defaultTest": "file://d.yaml", "files": {"d.yaml": {"assert": [DAYS]}}}),
        (
            DAYS,
            {
                "defaultTest": {"assert": [{"type": "python"}]},
                "test": {"options": {"disableDefaultAsserts": True}},
            },
        ),
    ],
)
def test_however_an_assertion_is_written_it_is_the_same_check(read, assertion, around):
    case = read(assertion, **around)
    check = {"kind": "contains", "expected": "30 days", "label": "contains: 30 days"}
    assert (case.checks, case.unsupported) == ((check,), ())


def test_a_plain_criterion_stays_the_rubric(read):
    case = read(DAYS, POLITE)
    assert (case.rubric, [check["kind"] for check in case.checks]) == (("is polite",), ["contains"])


def test_where_the_rubric_would_mislead_every_criterion_is_a_check(read):
    case = read(
        POLITE,
        {"type": "not-llm-rubric", "value": "repeats {{q}}"},
        {"type": "factuality", "value": "It is 30 days"},
        defaultTest={"assert": [{"type": "model-graded-closedqa", "value": "is short"}]},
    )
    assert case.rubric == ("is polite", "repeats {{q}}", "It is 30 days")
    assert {check["kind"] for check in case.checks} == {"rubric"}
    assert [(check["expected"], check.get("negate")) for check in case.checks] == [
        ("is short", None),
        ("is polite", None),
        ("repeats Hi", True),
        ("The response is factually consistent with this reference answer: It is 30 days", None),
    ]


@pytest.mark.parametrize(
    ("assertion", "around", "named"),
    [
        ({"type": "similar", "value": "Hi"}, {}, "the `similar` assertion"),
        ({"type": "assert-set", "assert": [{"type": "not-similar"}]}, {}, "`not-similar`"),
        ({"value": "x"}, {}, "no `type`"),
        ({"type": "contains"}, {}, "no value"),
        ({**POLITE, "transform": "output.trim()"}, {}, "`transform`"),
        ({**DAYS, "weight": -1}, {}, "`weight: -1`"),
        ({**DAYS, "value": "file://make.py"}, {}, "make.py"),
        ({**DAYS, "value": "file://lost.txt"}, {}, "lost.txt"),
        ({**DAYS, "value": "file://t.txt"}, {"files": {"t.txt": "{{q}}"}}, "t.txt"),
        ({**DAYS, "value": "{{ env.HOME }}"}, {}, "`env`"),
        ({**DAYS, "value": "{{ q | title }}"}, {}, "`title`"),
        ({**DAYS, "value": "{{ q.slice(1) }}"}, {}, "q.slice"),
        ({**DAYS, "value": "{{s}}"}, {"defaultTest": {"vars": {"s": SKILL}}}, "skill's text"),
        ({"type": "skill-used", "value": {"pattern": "p*"}}, {}, "pattern"),
        ({"type": "assert-set", "threshold": 0.5, "assert": [DAYS, DAYS]}, {}, "`threshold`"),
        ({"$ref": "#/nowhere"}, {}, "#/nowhere"),
        ({"$ref": "#/loop"}, {"loop": [{"$ref": "#/loop"}] * 2}, "circular"),
        (DAYS, {"defaultTest": {"threshold": 2, "assert": [DAYS]}}, "`threshold`"),
        (DAYS, {"defaultTest": {"options": {"transform": "output"}}}, "`transform`"),
        (DAYS, {"test": {"should_trigger": False}}, "`should_trigger`"),
        (DAYS, {"test": {"providerOutput": "x"}}, "`providerOutput`"),
        (DAYS, {"test": {"vars": {"q": ["a", "b"]}}}, "2 values"),
        (DAYS, {"test": {"vars": {"q": "{{q}}"}}}, "refers to itself"),
        (DAYS, {"test": {"vars": {"q": "file://a.pdf"}}, "files": {"a.pdf": "%PDF"}}, "a.pdf"),
        (DAYS, {"scenarios": [{"config": []}]}, "`scenarios`"),
        (DAYS, {"prompts": ["a {{q}}", "b {{q}}"]}, "2 `prompts`"),
        (DAYS, {"prompts": "file://p.txt", "files": {"p.txt": "a\n---\nb"}}, "2 `prompts`"),
        (DAYS, {"prompts": ["file://p.py:make"]}, "p.py"),
        (DAYS, {"prompts": ["file://shop/SKILL.md"]}, "SKILL.md"),
        (DAYS, {"prompts": ["{{other}}"]}, "empty"),
        (DAYS, {"prompts": ['[{"role": "system", "content": "Hi"}]']}, "chat prompt"),
        (
            {**DAYS, "value": "{{answer}}"},
            {"prompts": None, "test": {"vars": {"q": "2+2", "answer": "4"}}},
            "no `prompts`",
        ),
    ],
)
def test_what_only_promptfoo_can_run_is_named(read, assertion, around, named):
    (phrase,) = read(assertion, **around).unsupported
    assert named in phrase


@pytest.mark.parametrize(
    "assertion",
    [
        {"type": "python", "value": "True"},
        {**DAYS, "transform": "output.trim()"},
        {"type": "regex", "value": "(?<=a+)b"},
        {"type": "is-json", "value": {"items": {"format": "date"}}},
    ],
)
def test_what_needs_no_model_is_handed_to_promptfoo(read, assertion):
    case = read(assertion)
    assert (case.unsupported, case.checks[0]["assertion"]) == ((), assertion)


CHAT = '[{"role": "system", "content": "%s"}, {"role": "user", "content": "Q: {{q}}"}]'


@pytest.mark.parametrize(
    ("prompts", "shared", "files", "prompt"),
    [
        (["{{s}}\n\nQ: {{q}}"], {"s": "file://shop/SKILL.md"}, {}, "Q: Hi"),
        (["{{system}}\nQ: {{q}}"], {"system": SKILL}, {}, "Q: Hi"),
        (["{{skill}}\nQ: {{q}}"], {"skill": "Be brief."}, {}, "Q: Hi"),
        (
            ["Use {{skill}}. {{system}}"],
            {"skill": "shop", "system": "Be calm."},
            {},
            "Use shop. Be calm.",
        ),
        ("file://p.json", {"s": "file://SKILL.md"}, {"p.json": CHAT % "{{s}}"}, "Q: Hi"),
        ("file://p.json", {}, {"p.json": CHAT % "file://SKILL.md"}, "Q: Hi"),
        ([{"id": "p.txt", "label": "p"}], {}, {"p.txt": "Q:\r\n{{q}}\r\n"}, "Q:\nHi"),
        (['{"ask": "{{a}}"}'], {"a": '"'}, {}, '{\n  "ask": "\\""\n}'),
        (
            ["{{a}} {{b}}"],
            {"a": "file://a.md", "b": "${{ x }}"},
            {"a.md": "<{{q}}>\n"},
            "<Hi> ${{ x }}",
        ),
        (["{{t}} {{n}} {{l}}{{no.x}}"], {"t": True, "n": 2.0, "l": [1, 2]}, {}, "true 2 1,2"),
        (["{{o.items}} {{o | dump}}"], {"o": {"items": 3}}, {}, '3 {"items":3}'),
        (["{% if e %}{% for c in q %}{{c}}.{% endfor %}{% endif %}"], {"e": []}, {}, "H.i."),
        (["a {{ q"], {}, {}, "a {{ q"),
        (None, {"instruction": "Translate"}, {}, '{"instruction":"Translate","q":"Hi"}'),
    ],
)
def test_the_prompt_is_filled_in_without_the_skill(read, prompts, shared, files, prompt):
    case = read(prompts=prompts, defaultTest={"vars": shared}, files=files)
    assert (case.given, case.input, case.unsupported) == (prompt, "Hi", ())


@pytest.fixture
def row(tmp_path):
    def row(**cells):
        with (tmp_path / "tests.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["q", *cells], ["Hi", *cells.values()]])
        return read_case_file(tmp_path / "tests.csv").cases[0]

    return row


@pytest.mark.parametrize(
    ("cell", "good", "bad"),
    [
        ("Paris", "Paris", "In Paris"),
        ("note: this", "note: this", "this"),
        ("contains: {{q}}", "Hi there", "there"),
        ("not-icontains:sorry", "Yes", "Sorry"),
        ('contains-any: "a, ""b""", c', 'a, "b"', "a"),
        ("is-json", "{}", "is-json"),
    ],
)
def test_a_tables_notation(row, cell, good, bad):
    case = row(__expected="", __Expected2=cell)
    assert (passes(case, good), passes(case, bad)) == (True, False)


def test_a_tables_other_columns(row):
    case = row(
        __expected1="grade: is polite", __expected2="fn: true", __prefix="Q: ", __threshold=""
    )
    assert case.checks[0] == {"kind": "rubric", "expected": "is polite"}
    assert (case.given, case.rubric) == ("Q: Hi", ())
    assert case.checks[1]["assertion"] == {"type": "javascript", "value": "true"}
    assert row(__expected="similar(0.8):Hi").unsupported == ("the `similar` assertion",)
    assert row(__expected1="a", __expected2="b", __threshold="0.5").pass_at == 0.5
