"""Trains one network on the job in the directory that is its argument, and writes the test rows' probabilities."""

import os
import sys
from pathlib import Path

import recipes
from device import choose_device, configure_threads
from job import Job, JobError, read_settings
from training import Training


def run_job(directory: Path) -> None:
    os.umask(0o077)
    settings = read_settings(directory)
    configure_threads(settings["cores"])
    device = choose_device()
    job = Job(directory, settings)
    training = Training(job, recipes.choose_recipe(job), device)
    training.run()
    job.write_probabilities(training.predict_probabilities(job.test))


if __name__ == "__main__":
    try:
        run_job(Path(sys.argv[1]))
    except JobError as error:
        sys.exit(str(error))
