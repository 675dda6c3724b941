"""A job that uses only what release 0.1.0 had. It resumes, checks what it loaded, and saves.

    job.py DIRECTORY OPTIONS [ITERATION | rollback:SELECTOR]...

OPTIONS are those of the store, as JSON. It prints the iteration that it resumed at.
"""

import json
import random
import sys

import cairn


def state_at(iteration):
    weights = random.Random(iteration).randbytes(1_100_000)
    return {"weights": weights, "frozen": bytes(range(256)) * 10_000, "step": iteration}


def main(directory, options, *actions):
    with cairn.Store(directory, **json.loads(options)) as store:
        state = state_at(0)
        loaded = store.load(state, missing_ok=True)
        assert state == state_at(loaded.iteration if loaded else 0)
        print(loaded.iteration if loaded else 0)
        for action in actions:
            if action.startswith("rollback:"):
                iteration = store.rollback(action.removeprefix("rollback:"), state).iteration
                assert state == state_at(iteration)
            else:
                iteration = int(action)
                store.save_async(iteration, state_at(iteration), metrics={"loss": iteration}).wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
