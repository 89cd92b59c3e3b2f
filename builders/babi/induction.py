"""Task 16 with fewer shortcuts: facts that do not lead to the answer get animals and colours of their own."""

import numpy as np

ANIMALS = ["lion", "rhino", "swan", "frog"]
COLOURS = ["white", "green", "gray", "yellow"]
FACTS = 9


def augmented(words: list[str], rng: np.random.RandomState) -> list[str]:
    """Facts read "NAME is a ANIMAL" or "NAME is COLOUR". A story of another shape comes back as it is."""
    *facts, question = (sentence.split() for sentence in " ".join(words).split("."))
    animal_of = {fact[0]: fact[-1] for fact in facts if fact[-1:] and fact[-1] in ANIMALS}
    asked = question[3] if len(facts) == FACTS and len(question) > 3 else None
    kin = [name for name, animal in animal_of.items() if name != asked and animal == animal_of.get(asked or "")]
    # Of several of the same kind, the last one named gives the colour.
    witnessed = [fact for fact in facts if kin and fact[0] == kin[-1] and fact[-1] in COLOURS]
    if not witnessed or asked is None:
        return words
    for choices, needed, kept in ((ANIMALS, animal_of[asked], kin), (COLOURS, witnessed[-1][-1], kin[-1:])):
        used = [needed]
        for fact in facts:
            if fact[0] not in (asked, *kept) and fact[-1] in choices:
                if fact[-1] in used and (free := [choice for choice in choices if choice not in used]):
                    fact[-1] = str(rng.choice(free))
                used.append(fact[-1])
    return [word for fact in facts for word in (*fact, ".")] + question
