"""How long each way of replacing the model takes to reach the mail. The target is 2 s.

python -m benchmarks.reload_delay
"""

import shutil
import sys
import time

from tests.support.daemon import daemon
from tests.support.invented import train_invented
from tests.support.model_swaps import WAYS, model_variant, serving
from tests.support.rig import open_folder, wait_for

TARGET_SECONDS = 2
ROUNDS = 3


def one_round(model):
    with open_folder() as folder:
        (folder / "models").mkdir()
        live = shutil.copy(model, folder / "models" / "live")
        with daemon(live) as served:
            for number, way in enumerate(WAYS, 1):
                data, model_id = model_variant(model, number)
                way(live, data)
                started = time.monotonic()
                wait_for(lambda wanted=model_id: serving(served) == wanted, way.__name__)
                yield way.__name__.replace("_", " "), time.monotonic() - started


def main():
    worst = {}
    with open_folder() as folder:
        model = train_invented(folder / "model")
        for _ in range(ROUNDS):
            for name, seconds in one_round(model):
                worst[name] = max(seconds, worst.get(name, 0))
    for name, seconds in worst.items():
        print(f"{name:28}{seconds:5.2f} s at worst")
    return int(max(worst.values()) > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
