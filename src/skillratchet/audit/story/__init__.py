"""All that a report shows, gathered from a workspace. Test cases appear only as totals."""

from skillratchet.audit.story.telling import CandidateStory, EditStory, Story, tell

__all__ = ["CandidateStory", "EditStory", "Story", "tell"]
