"""Turn the files that the partitions wrote into those that are published."""

import io
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from stacking.errors import StackingError
from stacking.model.stack import Stack
from stacking.runtime.runner import Runner
from stacking.scoring.alerts import ALERTS_FILE
from stacking.scoring.plan import ScoringPlan
from stacking.scoring.rejections import REJECTED
from stacking.scoring.scored import Scored
from stacking.storage.parts import write_bytes
from stacking.storage.publishing import Output, SingleFile
from stacking.tables.writing import count_rows, join_csv, join_parquet, spreadsheet_csv

Join = Callable[[Sequence[str], pa.Schema, str], None]


class StagedFiles:
    def __init__(self, runner: Runner, stack: Stack, plan: ScoringPlan) -> None:
        self.runner = runner
        self.plan = plan
        self.score_columns = plan.output_schema(stack)
        self.ids = [plan.passed[name] for name in stack.schema.ids]
        self.urls: dict[str, str] = {}  # by published name, the scores first

    def add_scores(self, scored: Scored, output: Output) -> None:
        self._refuse_lost_rows(scored, output)
        if isinstance(output, SingleFile):
            url = self._new_file(output.name, "scores")
            self._join(join_csv, scored.parts, self.score_columns, url)
        elif output.joins_parts:
            url = self._new_file("scores.parquet", "scores")
            self._join(join_parquet, scored.parts, self.score_columns, url)
        else:
            # With the job's key in the names, a reader that listed an earlier output fails
            # rather than mixing the two.
            key = self.plan.folder[-8:]
            for number, url in enumerate(scored.parts):
                self.urls[f"part-{number:06}-{key}.parquet"] = url

    def add_row_lists(self, scored: Scored) -> None:
        """The rows that were set aside, and those that the model was fitted on."""
        if scored.rejected_parts:
            url = self._new_file("_rejected.parquet", "rejected")
            self._join(join_parquet, scored.rejected_parts, REJECTED, url)
        if scored.fitted_parts:
            id_columns = pa.schema([self.score_columns.field(name) for name in self.ids])
            url = self._new_file("_fitted.parquet", "fitted")
            self._join(join_parquet, scored.fitted_parts, id_columns, url)

    def add_alerts(self, alerts: pa.Table) -> None:
        buffer = io.BytesIO()
        pq.write_table(alerts, buffer)
        write_bytes(self._new_file(ALERTS_FILE, "alerts"), buffer.getvalue())
        write_bytes(self._new_file("_alerts.csv", "alerts-csv"), spreadsheet_csv(alerts))

    def add_report(self, page: str) -> None:
        write_bytes(self._new_file("_report.html", "report"), page.encode())

    def _new_file(self, name: str, stem: str) -> str:
        self.urls[name] = f"{self.plan.folder}/{stem}.joined"
        return self.urls[name]

    def _join(self, join: Join, parts: list[str], columns: pa.Schema, url: str) -> None:
        self.runner.result(self.runner.submit(join, tuple(parts), columns, url))

    def _refuse_lost_rows(self, scored: Scored, output: Output) -> None:
        written = self.runner.result(self.runner.submit(count_rows, tuple(scored.parts)))
        expected = scored.counts.get("scored", 0)
        if written != expected:
            raise StackingError(
                f"The staged files hold {written:,} rows of {expected:,}. "
                f"Remove {output.work}, and run again."
            )
