"""What a request alone shows to be wrong."""

from turngraph.diagnosis.elements import Elements
from turngraph.diagnosis.rule import Evidence, Fault
from turngraph.diagnosis.rules.catalogue import RULES
from turngraph.model.conversation import Request


def problems(request: Request, code: str | None = None) -> list[Fault]:
    """Every fault, or those of one code, in the order of the request as sent."""
    faults = {
        (rule.code, suspect.pointer): rule.fault(suspect)
        for rule in RULES
        if code in (None, rule.code)
        for suspect in reversed(list(rule.find(request)))
        if suspect.evidence is Evidence.SHOWN
    }
    if len(faults) < 2:
        return list(faults.values())
    elements = Elements(request)
    return sorted(faults.values(), key=lambda fault: elements.position(fault.pointer))
