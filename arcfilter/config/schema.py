"""The whole settings file: its top-level keys and its sections."""

from arcfilter.config.filtering import Actions, Headers, Senders
from arcfilter.config.keys import Section, path, section
from arcfilter.config.quarantine import Quarantine
from arcfilter.config.retraining import Retrain
from arcfilter.config.serving import Serve
from arcfilter.config.sources import Folders
from arcfilter.config.training import Train


class Config(Section):
    model = path("", "The model file. Unset: the embedded starter model.")
    state_dir = path(
        "",
        "Where the quarantine, corrections and training state are kept. "
        "Unset: /var/lib/arcfilter for root, else ~/.local/state/arcfilter.",
    )
    actions = section(Actions)
    headers = section(Headers)
    senders = section(Senders)
    serve = section(Serve)
    quarantine = section(Quarantine)
    folders = section(Folders)
    train = section(Train)
    retrain = section(Retrain)
