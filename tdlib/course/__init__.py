"""What the notebooks' lessons use: toys, plots, comparisons and checks. Training needs none of it."""

from tdlib.course.answers import compare, evidence
from tdlib.course.checking import agree, check, same_gradient

__all__ = ["agree", "check", "compare", "evidence", "same_gradient"]
