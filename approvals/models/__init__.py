"""The tables of `approvals`, by subject."""

from approvals.models.accounts import Absence, Invitation, Token, User, new_pseudonym
from approvals.models.notifications import Message, Notification
from approvals.models.outside import CallPlace, Definition, LastListed, OutsideAgent
from approvals.models.policy import Control, Draft, Tally
from approvals.models.runs import Bookmark, Checkpoint, Run, RunWord, Vote

__all__ = [
    "Absence",
    "Bookmark",
    "CallPlace",
    "Checkpoint",
    "Control",
    "Definition",
    "Draft",
    "Invitation",
    "LastListed",
    "Message",
    "Notification",
    "OutsideAgent",
    "Run",
    "RunWord",
    "Tally",
    "Token",
    "User",
    "Vote",
    "new_pseudonym",
]
