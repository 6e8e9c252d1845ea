"""Which words of a caption name which of COCO's 80 object categories."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Other words for a category. Its own name and all plurals are added below.
_SYNONYMS = {
    "person": "people, man, men, woman, women, boy, girl, child, children, kid, baby, toddler, infant, lady, "
    "guy, gentleman, gentlemen, adult, teenager, teen, male, female, mother, father, bride, groom, player, "
    "batter, catcher, pitcher, umpire, skier, snowboarder, skateboarder, skater, surfer, rider, biker, "
    "cyclist, bicyclist, motorcyclist, jockey, cowboy, pedestrian, passenger, spectator, tourist, student, "
    "worker, chef, officer, policeman, policemen, soldier, businessman, businessmen",
    "bicycle": "bike",
    "car": "automobile, taxi, cab, van, minivan, suv, jeep, sedan, limousine",
    "motorcycle": "motorbike, motor bike, motor cycle, dirt bike, scooter, moped",
    "airplane": "plane, aeroplane, air plane, jet, jetliner, airliner, aircraft, biplane, seaplane",
    "bus": "busses, minibus",
    "train": "locomotive, tram, trolley, train car",
    "truck": "pickup, lorry, firetruck, fire engine",
    "boat": "ship, sailboat, motorboat, speedboat, rowboat, canoe, kayak, yacht, ferry, barge",
    "traffic light": "traffic signal, stop light, stoplight",
    "fire hydrant": "hydrant",
    "stop sign": "",
    "parking meter": "",
    "bench": "",
    "bird": "duck, goose, geese, swan, gull, seagull, pigeon, parrot, owl, eagle, hawk, crow, sparrow, "
    "pelican, heron, flamingo, peacock, ostrich, penguin, hummingbird, rooster",
    "cat": "kitten, kitty",
    "dog": "puppy, pup, bulldog, terrier, poodle, pug, beagle, labrador, retriever, collie, husky",
    "horse": "pony, foal, colt, stallion",
    "sheep": "lamb, ram, ewe",
    "cow": "cattle, bull, calf, calves, ox, oxen",
    "elephant": "",
    "bear": "panda",
    "zebra": "",
    "giraffe": "",
    "backpack": "back pack, rucksack",
    "umbrella": "parasol",
    "handbag": "purse",
    "tie": "necktie, bowtie",
    "suitcase": "suit case, luggage",
    "frisbee": "",
    "skis": "ski",
    "snowboard": "snow board",
    "sports ball": "ball",
    "kite": "",
    "baseball bat": "bat",
    "baseball glove": "mitt",
    "skateboard": "skate board",
    "surfboard": "surf board",
    "tennis racket": "racket, racquet",
    "bottle": "",
    "wine glass": "wineglass",
    "cup": "mug",
    "fork": "",
    "knife": "knives",
    "spoon": "",
    "bowl": "",
    "banana": "",
    "apple": "",
    "sandwich": "burger, hamburger, cheeseburger",
    "orange": "",
    "broccoli": "",
    "carrot": "",
    "hot dog": "hotdog",
    "pizza": "",
    "donut": "doughnut",
    "cake": "cupcake, cheesecake",
    "chair": "armchair, stool",
    "couch": "sofa, loveseat, futon",
    "potted plant": "houseplant, house plant",
    "bed": "",
    "dining table": "table",
    "toilet": "urinal, toilet bowl",
    "tv": "television, monitor",
    "laptop": "",
    "mouse": "mice",
    "remote": "controller",
    "keyboard": "",
    "cell phone": "phone, cellphone, smartphone, iphone",
    "microwave": "microwave oven",
    "oven": "stove, toaster oven",
    "toaster": "",
    "sink": "",
    "refrigerator": "fridge",
    "book": "",
    "clock": "",
    "vase": "",
    "scissors": "",
    "teddy bear": "teddybear, stuffed bear",
    "hair drier": "hair dryer, hairdryer",
    "toothbrush": "tooth brush",
}
# Phrases that hold a category's word but name something else.
_DECOYS = (
    "train track, train station, train platform, bus stop, bus station, ski slope, ski lift, ski resort, "
    "ski pole, toilet paper, orange juice, at bat, jet ski, bike lane, flower bed, truck bed, ball game"
)
# Before another object's word these only describe it: a baby elephant, a passenger train.
_DESCRIBING = frozenset({"baby", "adult", "mother", "male", "female", "passenger"})
# Where "orange" has one of these after it, or nothing, it is the fruit; before a noun it is the colour.
_AFTER_FRUIT = frozenset(
    {"on", "in", "is", "are", "sitting", "sits", "with", "next", "slice", "slices", "cut"}
)


class Mention(NamedTuple):
    position: int
    """Of the last word, where the name has two."""
    category: str


def _forms(name: str) -> tuple[str, ...]:
    if name.endswith(("s", "x", "ch", "sh")):
        return name, f"{name}es"
    return name, f"{name}s", f"{name[:-1]}ies" if name.endswith("y") else name


class ObjectNames:
    def __init__(self, categories: Iterable[str] = ()) -> None:
        """Any `categories` that are not COCO's are known by their own names."""
        names = {name: category for category, others in _SYNONYMS.items() for name in others.split(", ")}
        names |= {category: category for category in (*_SYNONYMS, *categories)}
        names |= dict.fromkeys(_DECOYS.split(", "), "")
        self._categories = {
            form: category for name, category in names.items() if name for form in _forms(name)
        }

    def mentions(self, words: Sequence[str]) -> list[Mention]:
        found = []
        position = 0
        while position < len(words):
            word, following = words[position], "".join(words[position + 1 : position + 2])
            if (category := self._categories.get(f"{word} {following}")) is not None:
                position += 1
            elif word == "orange" and following and following not in _AFTER_FRUIT:
                category = None
            elif not (word in _DESCRIBING and following in self._categories):
                category = self._categories.get(word)
            if category:
                found.append(Mention(position, category))
            position += 1
        return found
