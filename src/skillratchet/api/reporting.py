"""Auditing a workspace, and writing what it shows as one HTML or Markdown file."""

from pathlib import Path

from skillratchet.audit.audit import audit
from skillratchet.audit.story import tell
from skillratchet.contracts.audits import ReportResult
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Notice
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
        story = tell(workspace, audit(root), with_text=with_text)
    disk.write_file(output, render(story).encode(errors="replace"))
    return ReportResult(
        event="reported",
        warnings=[
            Notice(code=finding.code, message=finding.message) for finding in story.audit.findings
        ],
        head=workspace.head,
        output=str(output),
        verdict=story.verdict,
        intact=story.audit.intact,
    )
