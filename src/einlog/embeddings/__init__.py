"""Learning on knowledge graphs: ranking predicted links, learning rules, and inventing predicates."""

from einlog.embeddings.invention import Invention, invent_predicates
from einlog.embeddings.ranking import Ranks, rank_links, top_k
from einlog.embeddings.rules import LearnedRule, learn_rules

__all__ = ["Invention", "LearnedRule", "Ranks", "invent_predicates", "learn_rules", "rank_links", "top_k"]
