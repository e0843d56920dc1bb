import pytest

from agents.prompts import Prompts
from sim import InputError, simulate


def test_a_template_reaches_neither_python_nor_files(tmp_path):
    mark = tmp_path / "mark"
    for source in (f"{{{{ cycler.__init__.__globals__.os.mkdir('{mark}') }}}}", "{{ file.touch() }}"):
        with pytest.raises(InputError, match=r"prompts\.persona.*unsafe"):
            Prompts({"persona": source}).render("persona", file=mark)
    assert not mark.exists()


@pytest.mark.parametrize(
    "source",
    [
        "{{ 9**(9**9) }}",
        "{{ 'a' * 10**10 }}",
        "{{ 'a'.center(10**10) }}",
        "{{ ['a'] | map('center', 10**10) | list }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ '%*d' | format(10**10, 1) }}",
        "{{ '{:{}}'.format(1, 10**10) }}",
        "{{ ('a' * 10**6).replace('a', 'b' * 10**6) }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% set n = namespace(a='a') %}{% for _ in range(99) %}{% set n.a = n.a ~ n.a %}{% endfor %}",
        "{% set n = namespace(a=9) %}{% for _ in range(99) %}{% set n.a = n.a * n.a %}{% endfor %}",
        "{% set n = namespace(a=1) %}{% for _ in range(99) %}{% set n.a = [n.a, n.a] %}{% endfor %}{{ n }}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{{ 'a' * 999 }}{% endmacro %}{{ m(50) }}",
        "{{ ('{0}' * 10**5).format('a' * 10**6) }}",
        "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}",
    ],
    ids=lambda source: source[:40],
)
def test_endless_or_huge_work_is_refused(source):
    with pytest.raises(InputError, match=r"prompts\.persona.* too "):
        Prompts({"persona": source}).render("persona")


def test_a_persona_has_the_same_limits(tmp_path):
    (tmp_path / "people.csv").write_text("age,town\n30,Bern\n41,Thun\n")
    population = {"table": str(tmp_path / "people.csv"), "persona": "{{ age }} {{ 9**9999 > 1 }}"}
    with pytest.raises(InputError, match=r"population\.persona.*too large a number"):
        simulate({"population": population, "forum": {"text": False, "topics": ["Hello?"]}}, out=tmp_path / "run")


def test_ordinary_jinja_works():
    source = (
        "{% macro quoted() %}<{{ caller() }}>{% endmacro %}{% set n = namespace(sum=0) %}"
        "{% for name, age in ages.items() if age > 1 %}{% set n.sum = n.sum + age %}"
        "{% call quoted() %}{{ loop.index }}{{ name[:2] | upper }}{% endcall %}{% endfor %}"
        "{% filter lower %} A {% endfilter %}{% set word %}b{% endset %}{{ word * 2 }} {{ missing is defined }} "
        "{{ '%.1f' % (n.sum / 2) }} {{ '{:,}'.format(2**20) }} {{ ages | map('title') | join(', ') }}"
    )
    text = Prompts({"persona": source}).render("persona", ages={"ann": 30, "bob": 41})
    assert text == "<1AN><2BO> a bb False 35.5 1,048,576 Ann, Bob"
