"""Auditing a workspace, and writing what it shows as one HTML or Markdown file."""

from pathlib import Path

from skillratchet.audit.audit import audit
from skillratchet.audit.story import tell
from skillratchet.contracts.audits import ReportResult
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Notice
from skillratchet.views.headline import headline
from skillratchet.views.markdown import MARK, markdown
from skillratchet.views.page import html
from skillratchet.workspace import disk, outputs
from skillratchet.workspace.archives import unpacked
from skillratchet.workspace.handle import Workspace


def report(path: Path, output: Path, *, with_text: bool) -> ReportResult:
    render = {".html": html, ".htm": html, ".md": markdown}.get(output.suffix.lower())
    if render is None:
        raise Refusal("usage_error", f"{output}: a report's name must end in .html or .md.")
    outputs.check_output(output, folder=False, workspace=path, replacing=MARK.encode())
    with unpacked(path) as root:
        workspace = Workspace(root)
        workspace.refresh()  # before the audit, so that all that is shown has been audited
        audited = audit(root)
        story = tell(workspace, audited, with_text=with_text, path=path)
        text = render(story)
    disk.write_file(output, text.encode(errors="replace"))
    return ReportResult(
        event="reported",
        warnings=[
            Notice(code=finding.code, message=finding.message) for finding in audited.findings
        ],
        head=workspace.head,
        output=str(output),
        verdict=headline(story).sentence(),
        intact=audited.intact,
    )
