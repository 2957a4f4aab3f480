"""The arithmetic and the tables of tools/dev bench, with made-up speeds."""

import sys
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools"))

from bench.rounds import fastest, median_ratio, take_turns
from bench.tables import Table, figure, place_of, write_table
from bench.workloads import INFERENCE_GROUPS, TRAINING_GROUPS, WORKLOADS


def scripted(*speeds: float) -> Callable[[], float]:
    return iter(speeds).__next__


@mock.patch("bench.rounds.say", lambda _: None)
class Rounds(unittest.TestCase):
    def test_a_ratio_pairs_the_speeds_of_one_round(self) -> None:
        self.assertEqual(median_ratio([2, 6, 20], [1, 6, 4]), 2)

    def test_only_a_rival_that_is_clearly_behind_in_every_round_leaves(self) -> None:
        measures = {
            "ours": scripted(1, 1, 1, 1),
            "fast": scripted(10, 10, 10, 10),
            "slow": scripted(7, 7),
            "close": scripted(9, 9, 9, 9),
            "unlucky": scripted(2, 11, 11, 11),
        }
        peers = ["fast", "slow", "close", "unlucky"]
        speeds = take_turns("", measures, 4, rivals=[["ours"], peers])
        self.assertEqual(list(speeds), ["ours", "fast", "close", "unlucky"])
        self.assertEqual({len(each) for each in speeds.values()}, {4})
        self.assertEqual(fastest(speeds, peers), "unlucky")


class Tables(unittest.TestCase):
    def test_a_row_may_lack_a_column(self) -> None:
        table = Table([{"a": "1", "c": "3"}, {"a": "4", "b": "5", "c": "6"}], ["Note."])
        self.assertEqual(
            table.markdown(), "| a | b | c |\n|---|---|---|\n| 1 |  | 3 |\n| 4 | 5 | 6 |\n\nNote."
        )

    def test_figures_have_three_digits(self) -> None:
        self.assertEqual([figure(each) for each in (0.5678, 45.64, 1219.4)], ["0.568", "45.6", "1,219"])

    def test_writing_replaces_one_table(self) -> None:
        other = "<!-- table a-avx2 -->\nkept\n<!-- end -->\n"
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "page.md")
            page.write_text(f"{other}<!-- table a: Title -->\n<!-- end -->\n{other}")
            for content in ("first", "second"):
                write_table("a", content, page)
            written = "<!-- table a: Title -->\n\n### Title\n\nsecond\n\n<!-- end -->\n"
            self.assertEqual(page.read_text(), other + written + other)
            with self.assertRaisesRegex(SystemExit, "no place for the table 'b'"):
                write_table("b", "", page)

    def test_the_page_has_a_place_for_each_group_with_peers(self) -> None:
        for group, names in (TRAINING_GROUPS | INFERENCE_GROUPS).items():
            if WORKLOADS[names[0]].peer:
                self.assertIn(group, place_of(group)[0])


if __name__ == "__main__":
    unittest.main()
