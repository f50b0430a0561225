"""The one exception that users are meant to see."""


class KBError(Exception):
    """Something the user can put right. The message gives the cause and the remedy."""


class UnfitModel(KBError):
    """This machine cannot run the model, so the choice of it is not remembered."""
