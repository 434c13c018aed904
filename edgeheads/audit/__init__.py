"""Auditing of line counts: an offline page with the evidence for each crossing, and scores against a truth file."""

from edgeheads.audit.workflow import AuditResult, audit_recording

__all__ = ["AuditResult", "audit_recording"]
