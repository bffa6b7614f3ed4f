"""Write the workbooks beside this file. It needs xlwt, odfpy and pyxlsbwriter."""

from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parent
NAMES = ["when", "amount", "city", "online", "y"]
ROWS = [
    [
        datetime(2024, 1, 31, 13, 5) + timedelta(hours=29 * row),
        (1001 + 2 * row) / 1000,
        ["Zürich", "São Paulo", "007"][row % 3],
        row % 4 == 0,
        row % 2,
    ]
    for row in range(20)
]


def main():
    import xlwt
    from pyxlsbwriter import XlsbWriter

    pd.DataFrame(ROWS, columns=NAMES).to_excel(FOLDER / "table.ods", index=False)
    with XlsbWriter(str(FOLDER / "table.xlsb")) as writer:
        writer.add_sheet("rows")
        writer.write_sheet([NAMES, *ROWS])
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("rows")
    as_time = xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for row, (first, *others) in enumerate([NAMES, *ROWS]):
        sheet.write(row, 0, first, as_time)
        for column, cell in enumerate(others, 1):
            sheet.write(row, column, cell)
    workbook.save(FOLDER / "table.xls")


if __name__ == "__main__":
    main()
