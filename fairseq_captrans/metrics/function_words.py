"""Words on which a caption seldom ends, unless it breaks off."""

from __future__ import annotations

from fairseq_captrans.metrics.java import jar_language

# In plain form, where an apostrophe is a space. Common adverbs and particles of verbs, such as "up", are left out.
_ARTICLES_AND_PREPOSITIONS = {
    "cs": "bez do k ke mezi na nad o od po pod pro před přes při s se u v ve z za ze",
    "de": "der die das den dem des ein eine einen einem einer eines "
    "am an auf aus bei beim durch für gegen hinter im in ins mit nach neben ohne über unter vom von vor zum zur "
    "zwischen",
    "en": "a an the against among at between by during for from in into near of on onto to toward towards under with",
    "es": "el la los las un una unos unas a al bajo con contra de del desde en entre hacia para por sin sobre",
    "fr": "l le la les un une des à au aux avec chez contre d dans de du en entre par pour sans sous sur vers",
    "it": "il l lo la i gli le un uno una a ai al alla con da dal dalla dei del della delle di fra in nel nella per "
    "su sul sulla tra",
    "nl": "de het een aan achter bij door in met naar naast onder op over tegen tussen van voor",
    "pt": "o a os as um uma uns umas à ao com contra da das de do dos em entre na nas no nos num numa para pela pelo "
    "por sem sob sobre",
}


def articles_and_prepositions(language: str) -> frozenset[str]:
    """Empty for a language without a list."""
    return frozenset(_ARTICLES_AND_PREPOSITIONS.get(jar_language(language), "").split())
