"""`report -o html`: the Outages page as one file, without a script, a link or any other outside reference."""

from base64 import b64encode
from hashlib import sha256

from markupsafe import Markup

from trainingclusters.cli.commands.report.document import Report
from trainingclusters.cli.loading.records import LoadedIncidents
from trainingclusters.console.pages.outages import outages_page
from trainingclusters.console.rendering import render, static_file


def report_file(report: Report, loaded: LoadedIncidents) -> str:
    styles = static_file("console.css")
    html = render(
        "report.html",
        page=outages_page(report, loaded),
        styles=Markup(styles),  # Our own file, and the only value that is not escaped.
        styles_hash=b64encode(sha256(styles.encode()).digest()).decode(),
    )
    # In ASCII, the file means the same whatever encoding a shell or a mail program gives it.
    return html.encode("ascii", "xmlcharrefreplace").decode()
