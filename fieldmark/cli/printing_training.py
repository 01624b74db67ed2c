"""What `train` prints."""

import json
import statistics
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from fieldmark.cli.options import Summary
from fieldmark.cli.printing import count, knowledge, named, say, table

if TYPE_CHECKING:
    from fieldmark.pipelines.training.report import TrainReport
    from fieldmark.vision.record import Estimate

_FEW_PHOTOS = 3


def print_trained(report: "TrainReport", style: Summary) -> None:
    if report.knowledge:
        with redirect_stdout(sys.stderr if style == Summary.JSON else sys.stdout):
            knowledge(report.knowledge)
            say()
    if style == Summary.JSON:
        print(json.dumps(report.summary(), indent=2))
        return
    counts = report.photo_counts
    if not report.photos:
        say(f"Saved {report.out}: {count(len(counts), 'class')}, from their names and no labelled photos")
        _pool(report)
        say("Its accuracy is unknown. Run `fieldmark evaluate` on some labelled photos before you rely on it.")
        return
    distinct = sum(counts.values())
    say(
        f"Saved {report.out}: {count(len(counts), 'class')}, from {count(report.photos, 'photo')} "
        f"({report.encoded:,} newly encoded)"
    )
    if report.cropped:
        say(f"Cropped {count(report.cropped, 'photo')} to their boxes. Give new photos boxes too.")
    if distinct < report.photos:
        say(f"With each burst of near-identical photos as one, they count as {distinct:,}.")
    # The image-text model's space is no knowledge of the user's.
    uses = {"names": report.language_model, "knowledge": len(report.spaces) > bool(report.language_model)}
    if unpictured := [name for name, photos in counts.items() if not photos]:
        sources = [source for source, is_used in (uses | {"unlabelled photos": report.pool}).items() if is_used]
        lacking = "No labelled photos" if report.pool else "No photos"
        say(named(f"{lacking}, so known from {' and '.join(sources)} alone", unpictured))
    if report.without_knowledge:
        sources = ["photos", "names"] if uses["names"] else ["photos"]
        say(named(f"No knowledge, so known from {' and '.join(sources)} alone", report.without_knowledge))
    if report.zero_shot:
        table(["Space", "Trust %", "Zero-shot alone %"], ((n, s.trust, s.zero_shot) for n, s in report.spaces.items()))
        say(
            f"All spaces together: {_estimated(report.zero_shot)}, among only {report.zero_shot.among} withheld classes"
        )
    elif uses["knowledge"] and report.validation_photos is None:
        say("Too few classes have both photos and knowledge to judge the spaces (it takes 8), so they count equally.")
    if report.visible_facts:
        say(named("Facts that it can see in a photo", list(report.visible_facts)))
    _image_text(report)
    _pool(report)
    if report.ladder:
        say(f"\nOn a CPU, a quicker pass will answer about {sum(report.ladder.values()):.0f}% of photos.")
    _expected_accuracy(report, has_unpictured=bool(unpictured))


def _pool(report: "TrainReport") -> None:
    if not (pool := report.pool):
        return
    learned, others = sum(pool.learned.values()), pool.photos - pool.repeats - sum(pool.learned.values())
    if not learned:
        why = "did not help on held-out photos" if others and pool.gain is not None else "showed nothing new for sure"
        say(f"\nThe {count(pool.photos, 'unlabelled photo')} {why}, so the model does not use them.")
        return
    say(f"\nLearned from {learned:,} of {count(pool.photos, 'unlabelled photo')}.")
    say(f"  Left out: {pool.repeats:,} that repeat another photo, and {others:,} that are doubtful or not needed")
    if report.photos and (first := [name for name in pool.learned if not report.photo_counts[name]]):
        say("  " + named("Classes that have only these photos", first))
    if lacking := [name for name in report.photo_counts if name not in pool.learned]:
        say("  " + named("Classes that were not found in them", lacking))
    if pool.gain is not None:
        say(f"  Change in accuracy on held-out photos: {pool.gain:+z.1f} points")


def _image_text(report: "TrainReport") -> None:
    if not (found := report.image_text):
        return
    if not report.language_model:
        say("\nThe image-text model did not help on held-out photos, so it was left out.")
        return
    say(f"\nThe model uses the image-text model {report.language_model}.")
    if found.shares:
        say("  Weight: " + ", ".join(f"{source} {share:.0f}%" for source, share in found.shares.items()))
    if found.gain is not None:
        say(f"  Change in accuracy on held-out photos: {found.gain:+z.1f} points")
    if report.doubted_names:
        say("  " + named("Names that it does not recognise in their photos", report.doubted_names))


def _estimated(estimate: "Estimate") -> str:
    return f"{estimate.accuracy:.1f}% ± {estimate.standard_error:.1f}"


def _expected_accuracy(report: "TrainReport", *, has_unpictured: bool) -> None:
    held, unseen = report.held_out, report.unseen
    say(f"\nExpected accuracy, among all {len(report.photo_counts):,} classes")
    if held:
        say(f"  Classes with photos:    {_estimated(held)}, from {count(held.photos, 'held-out photo')}")
    else:
        say("  Classes with photos:    not measured, because no photo could be held out")
    if unseen:
        say(f"  Classes without photos: {_estimated(unseen)}, from withholding the other classes in turn")
    elif has_unpictured:
        is_tuned = report.validation_photos is not None
        why = "the backbone has learned every other class" if is_tuned else "too few others have photos and knowledge"
        say(f"  Classes without photos: not measured, because {why}")
    if unseen and report.overall is not None:
        say(f"  All classes together:   {report.overall:.1f}%")
    if held:
        say("This assumes that new photos are taken as these were. Expect less from other places, seasons or cameras.")
    is_small = statistics.median(filter(None, report.photo_counts.values())) <= _FEW_PHOTOS
    if held and is_small and report.validation_photos is None:
        say("The saved model has learned from the held-out photos too, so with this few it should do clearly better.")
    if held and report.in_one_scene:
        some = f"{len(report.in_one_scene)} of the classes, such as {report.in_one_scene[0]}"
        say(f"In {some}, all the photos seem to show one scene. That makes the test too easy.")
