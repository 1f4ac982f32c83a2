"""Cutting one data set into tasks, and labelling tasks for a scenario."""

from dataclasses import replace

import numpy as np

from art_cl.data.limits import MAX_CLASSES
from art_cl.data.tasks import Dataset, Task
from art_cl.errors import InputError


def cut_by_class(data: Dataset, count: int, scenario: str) -> Dataset:
    """`count` tasks of neighbouring classes. Under one shared head, a label is the class's place in its task."""
    (whole,), names = data.tasks, np.array(data.classes)
    if len(names) < 2 * count:
        raise InputError(f"{len(names)} classes are too few for --tasks {count}: each task needs two.")
    groups = np.array_split(np.arange(len(names)), count)
    tasks = [Task(*(part.take(np.isin(part.y, group)) for part in whole)) for group in groups]
    if not all(len(task.train) and len(task.test) for task in tasks):
        raise InputError(f"With --tasks {count}, a task would have no training samples or no test samples.")
    if scenario != "domain":
        return replace(data, tasks=tuple(tasks))
    shared = [task.with_y(group.searchsorted) for task, group in zip(tasks, groups, strict=True)]
    places = ([group[place] for group in groups if place < len(group)] for place in range(len(groups[0])))
    return replace(data, tasks=tuple(shared), classes=tuple("/".join(names[classes]) for classes in places))


def with_classes_shuffled(data: Dataset, seed: int) -> Dataset:
    """One data set, with its classes numbered in the order of `default_rng(seed).permutation`."""
    order = np.random.default_rng(seed).permutation(len(data.classes))
    task = data.tasks[0].with_y(np.argsort(order).take)
    return replace(data, tasks=(task,), classes=tuple(data.classes[label] for label in order))


def for_scenario(data: Dataset, scenario: str) -> Dataset:
    """A head a task needs classes of its own. So does a growing head, if later tasks would bring it none."""
    if scenario == "domain":
        return data
    owned = [np.union1d(task.train.y, task.test.y) for task in data.tasks]
    if scenario == "class" and len(np.unique(np.concatenate(owned))) > len(owned[0]):
        return data
    if min(map(len, owned)) < 2:
        raise InputError(f"In the {scenario} scenario each task needs two classes, and one has only one.")
    if sum(map(len, owned)) > MAX_CLASSES:
        raise InputError(f"In the {scenario} scenario the tasks have more than {MAX_CLASSES:,} classes in all.")
    if sum(map(len, owned)) == len(data.classes):  # no class is in two tasks
        return data
    tasks, names = [], list[str]()
    for number, (task, classes) in enumerate(zip(data.tasks, owned, strict=True), 1):
        new_label = np.zeros(len(data.classes), dtype=np.int64)
        new_label[classes] = len(names) + np.arange(len(classes))
        tasks.append(task.with_y(new_label.take))
        names += [f"{data.classes[label]} of task {number}" for label in classes]
    return replace(data, tasks=tuple(tasks), classes=tuple(names))
