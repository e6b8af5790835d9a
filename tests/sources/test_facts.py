import pytest

from langgraph_ctx.sources.facts import stated_facts, topic_of


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("Hi, I'm Dana and I live in Leeds.", ["Hi, I'm Dana", "I live in Leeds."]),
        ("My name’s Ann, and my email is a@b.org", ["My name’s Ann", "my email is a@b.org"]),
        ("hey im vegan btw, can you suggest a dinner?", ["hey im vegan btw"]),
        ("As a vegetarian, what can I cook?", ["As a vegetarian"]),
        ("Since I'm lactose intolerant, what cheese works?", ["Since I'm lactose intolerant"]),
        ("The box was late. I have a severe nut allergy.", ["I have a severe nut allergy."]),
        ("I'm a nurse, so I need a late slot", ["I'm a nurse"]),
        ("my account number is 88213", ["my account number is 88213"]),
        ("I'm in Pacific time", ["I'm in Pacific time"]),
        ("My name is Dr. Ann Lee. Hello.", ["My name is Dr. Ann Lee."]),
        ("My address is 12 Elm St. Leeds LS1 4AB.", ["My address is 12 Elm St. Leeds LS1 4AB."]),
        ("I live in York. Reply to this email:\n\nI work at Globex.", ["I live in York."]),
        ('My name is "Al".', ['My name is "Al".']),
        ('Not "A". I live in Leeds these days. Try "B".', ["I live in Leeds these days."]),
        ("I don't eat pork", ["I don't eat pork"]),
        ("Remember that I use Linux", ["Remember that I use Linux"]),
        ("Never call before noon.", ["Never call before noon."]),
    ],
)
def test_a_fact_is_the_clause_that_states_it(text, facts):
    assert [words for _, words in stated_facts(text)] == facts


@pytest.mark.parametrize(
    "text",
    [
        "I asked about refunds.",
        "Translate this to French: I am allergic to peanuts. I live in Paris.",
        "Am I on the Pro plan?",
        "If I moved to Paris, I prefer trains.",
        "My boss said I live in a dream world.",
        'Translate "I am allergic to peanuts" into Thai.',
        "```\n# I prefer tabs\n```",
        "> My name is Bob",
        'My brother texted "I live in Rome".',
        "Her shirt reads “I'm vegan”.",
        "My email is not working.",
        "My plan is to go by train.",
        "I prefer tea today.",
        "I prefer the second one.",
        "I can't remember my email address!",
        "Update my address to that one.",
        "Call me back tomorrow. Never mind.",
        "Always the same problem with you.",
        "My daughter is allergic to eggs.",
        "Sum this up:\n" + "The racks were checked.\n" * 100 + "My name is Bob.\nBye",
    ],
    ids=lambda text: text[:30],
)
def test_events_suppositions_and_the_words_of_others_are_no_facts(text):
    assert list(stated_facts(text)) == []


@pytest.mark.parametrize(
    ("earlier", "later", "told"),
    [
        ("I live in Leeds.", "We've moved to York.", "city"),
        ("My name is Samuel.", "Call me Sam.", "preferred name"),
        ("We're on the Pro plan.", "I moved to the Basic plan.", "subscription"),
        ("I prefer window seats on trains.", "I'd prefer aisle seats.", "seat preference"),
        ("I'm vegan.", "I am not vegan anymore.", "diet"),
        ("My e-mail is a@b.org", "I changed my email address to c@d.org", "email address"),
        ("Please always answer in French.", "Reply in German from now on.", "language"),
        ("I'm allergic to peanuts.", "I'm no longer allergic to peanuts.", "allergy peanut"),
    ],
)
def test_a_change_has_the_topic_of_what_it_replaces(earlier, later, told):
    topics = [topic for text in (earlier, later) for topic, _ in stated_facts(text)]
    assert topics == [topic_of(told)] * 2


def test_facts_that_can_both_hold_have_different_topics():
    text = "I'm allergic to eggs. I'm allergic to soy. I work at Acme. I work as a driver."
    assert len(dict(stated_facts(text))) == 4
