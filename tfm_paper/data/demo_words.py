"""The words of the synthetic demo corpus. Spaces in the Chinese mark where words end."""

from typing import NamedTuple


class Person(NamedTuple):
    """A pronoun or a name, with its English forms as subject and object and its form of "be"."""

    zh: str
    subject: str
    object: str
    be: str

    def does(self, verb: str) -> str:
        """Puts a verb phrase in the present tense, to agree with this subject."""
        if self.be != "is":
            return verb
        head, space, rest = verb.partition(" ")
        irregular = {"do": "does", "have": "has", "miss": "misses", "study": "studies"}
        return irregular.get(head, head + "s") + space + rest


class Action(NamedTuple):
    """A Chinese verb phrase, with its English forms, such as "work", "worked" and "working"."""

    zh: str
    base: str
    past: str
    ing: str


class Thing(NamedTuple):
    """An object that people buy in the demo's sentences, with its verb: "a book" and "reading"."""

    zh: str
    en: str
    pronoun: str  # What 它 becomes: a Chinese singular can be an English plural.
    use_zh: str
    use_en: str


PEOPLE = [
    Person("我", "I", "me", "am"),
    Person("你", "you", "you", "are"),
    Person("他", "he", "him", "is"),
    Person("她", "she", "her", "is"),
    Person("我们", "we", "us", "are"),
    Person("他们", "they", "them", "are"),
    Person("汤姆", "Tom", "Tom", "is"),
    Person("玛丽", "Mary", "Mary", "is"),
    Person("安娜", "Anna", "Anna", "is"),
    Person("大卫", "David", "David", "is"),
]
FEELINGS = {
    "爱": "love",
    "喜欢": "like",
    "认识": "know",
    "信任": "trust",
    "需要": "need",
    "想念": "miss",
    "理解": "understand",
    "记得": "remember",
}
ACTIONS = [
    Action("工作", "work", "worked", "working"),
    Action("学习", "study", "studied", "studying"),
    Action("休息", "rest", "rested", "resting"),
    Action("画画", "paint", "painted", "painting"),
    Action("喝 茶", "drink tea", "drank tea", "drinking tea"),
    Action("喝 咖啡", "drink coffee", "drank coffee", "drinking coffee"),
    Action("吃 午饭", "have lunch", "had lunch", "having lunch"),
    Action("吃 早饭", "have breakfast", "had breakfast", "having breakfast"),
    Action("听 音乐", "listen to music", "listened to music", "listening to music"),
    Action("下棋", "play chess", "played chess", "playing chess"),
]
PLACES = {
    "家": "at home",
    "图书馆": "in the library",
    "咖啡厅": "in the cafe",
    "公园": "in the park",
    "学校": "at school",
    "办公室": "in the office",
}
ERRANDS = {
    "图书馆": "the library",
    "咖啡厅": "the cafe",
    "公园": "the park",
    "银行": "the bank",
    "医院": "the hospital",
    "超市": "the supermarket",
}
PAST = {"昨天": "yesterday", "上周": "last week"}
FUTURE = {"明天": "tomorrow", "下周": "next week"}
# Country and capital, in Chinese and then in English.
COUNTRIES = [
    ("中国", "北京", "China", "Beijing"),
    ("法国", "巴黎", "France", "Paris"),
    ("德国", "柏林", "Germany", "Berlin"),
    ("日本", "东京", "Japan", "Tokyo"),
    ("英国", "伦敦", "Britain", "London"),
    ("意大利", "罗马", "Italy", "Rome"),
    ("西班牙", "马德里", "Spain", "Madrid"),
    ("俄罗斯", "莫斯科", "Russia", "Moscow"),
    ("埃及", "开罗", "Egypt", "Cairo"),
    ("泰国", "曼谷", "Thailand", "Bangkok"),
]
# Job and workplace, in Chinese and then in English.
JOBS = [
    ("医生", "医院", "doctor", "in a hospital"),
    ("老师", "学校", "teacher", "in a school"),
    ("厨师", "餐厅", "cook", "in a restaurant"),
    ("农民", "农场", "farmer", "on a farm"),
    ("工人", "工厂", "worker", "in a factory"),
    ("法官", "法院", "judge", "in a court"),
    ("教授", "大学", "professor", "at a university"),
    ("秘书", "办公室", "secretary", "in an office"),
]
# Every verb has singular and plural things, so only the noun decides between "it" and "them".
THINGS = [
    Thing("一 本 书", "a book", "it", "读", "reading"),
    Thing("一 本 杂志", "a magazine", "it", "读", "reading"),
    Thing("一 份 报纸", "a newspaper", "it", "读", "reading"),
    Thing("一 本 讲义", "some lecture notes", "them", "读", "reading"),
    Thing("一 份 笔记", "some notes", "them", "读", "reading"),
    Thing("一 条 裙子", "a skirt", "it", "穿", "wearing"),
    Thing("一 件 外套", "a coat", "it", "穿", "wearing"),
    Thing("一 条 裤子", "some trousers", "them", "穿", "wearing"),
    Thing("一 双 鞋", "some shoes", "them", "穿", "wearing"),
    Thing("一 顶 帽子", "a hat", "it", "戴", "wearing"),
    Thing("一 副 眼镜", "some glasses", "them", "戴", "wearing"),
    Thing("一 把 伞", "an umbrella", "it", "用", "using"),
    Thing("一 台 电脑", "a computer", "it", "用", "using"),
    Thing("一 把 剪刀", "some scissors", "them", "用", "using"),
    Thing("一 副 耳机", "some headphones", "them", "用", "using"),
]
