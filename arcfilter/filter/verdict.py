"""What the filter knows of a message besides its bytes, and what it decides."""


class Envelope:
    """What only the MTA knows. --stdin, spamd and classify have none."""

    __slots__ = ("sender", "recipients", "client_address", "login", "daemon_name", "queue_id")

    def __init__(
        self,
        sender: str = "",
        recipients: tuple[str, ...] = (),
        client_address: str = "",
        login: str = "",
        daemon_name: str = "",
        queue_id: str = "",
    ) -> None:
        self.sender = sender  # without angle brackets; empty for a bounce
        self.recipients = recipients
        self.client_address = client_address
        self.login = login  # the {auth_authen} macro
        self.daemon_name = daemon_name
        self.queue_id = queue_id


class Verdict:
    __slots__ = ("spam", "score", "probability", "points", "action", "rule", "model_id", "starter")

    def __init__(
        self,
        spam: bool,
        score: float,
        probability: float,
        points: float,
        action: str,
        rule: str,
        model_id: str,
        starter: bool,
    ) -> None:
        self.spam = spam
        self.score = score
        self.probability = probability
        self.points = points
        self.action = action  # "deliver" for ham; else "tag", "quarantine", "hold" or "reject"
        self.rule = rule  # what decided: "model", "gtube", "allow", "block" or "released"
        self.model_id = model_id
        self.starter = starter
