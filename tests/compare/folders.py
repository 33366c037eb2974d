"""Run folders written by hand, and a stand-in for training that writes them."""

import functools

from wsc_jax.cli import main
from wsc_jax.compare.definition import from_file
from wsc_jax.compare.plan import make_plan
from wsc_jax.store.folder import RunFolder


@functools.cache
def plan_of(name):
    """Of a packaged sweep."""
    return make_plan(from_file(name), {})


def first_runs(name):
    """One for each cell of a packaged sweep."""
    return [run for run in plan_of(name).runs if run.settings.seed == run.cell.seeds[0]]


def write_run(path, config, accuracy=0.5, **summary):
    folder = RunFolder(path)
    folder.path.mkdir(parents=True, exist_ok=True)
    folder.write_json("config.json", config)
    scores = {"test_accuracy_last5": accuracy, "test_accuracy_best": accuracy + 0.05}
    folder.write_json("summary.json", {"finished": True, **scores, **summary})
    return folder


def pretend_to_train(monkeypatch):
    """Seed s then scores 50 + 10 s percent. Returns the list of the settings trained."""
    trained = []

    def train(settings, folder):
        trained.append(settings)
        write_run(folder.path, settings.to_dict(), 0.5 + settings.seed / 10)

    monkeypatch.setattr("wsc_jax.compare.runner.train_in_folder", train)
    monkeypatch.setattr("wsc_jax.runtime.forget_programs", lambda: None)
    return trained


def wsc(*arguments):
    return main([str(argument) for argument in arguments])


def first_table(text):
    """The cells of the first Markdown table in `text`, without its rule."""
    header, _, *rows = text.split("\n\n")[1].splitlines()
    return [[cell.strip() for cell in line[1:-1].split(" | ")] for line in (header, *rows)]
