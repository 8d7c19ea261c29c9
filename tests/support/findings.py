"""The mutations that write a finding."""

ENVELOPE = """id status step prompt expectedShape attemptsLeft expiresAt draft existing { id summary }
  errors { code path message } accepted { lens summary } mirror { store copied reason }
  finding { id summary signature author notes { lens summary evidence { captureId seq pointer excerpt } } }"""
OPEN = f"""mutation($subject: ID!, $kind: FindingKind! = SINGLE, $lenses: [String!]) {{
  it: openFinding(subject: $subject, kind: $kind, lenses: $lenses, author: "tester") {{ {ENVELOPE} }} }}"""
SUBMIT = f"""mutation($id: ID!, $answer: JSON!, $ifExists: IfExists) {{
  it: submitFinding(id: $id, answer: $answer, ifExists: $ifExists) {{ {ENVELOPE} }} }}"""
APPROVE = f"""mutation($id: ID!, $ifExists: IfExists) {{
  it: approveFinding(id: $id, ifExists: $ifExists) {{ {ENVELOPE} }} }}"""


def opened(service, subject, **variables):
    return service.ask(OPEN, subject=subject, **variables)["it"]


def submitted(service, draft, answer, **variables):
    return service.ask(SUBMIT, id=draft["id"], answer=answer, **variables)["it"]


def concluded(service, subject, summary="The harness replays an empty block.", ifExists=None, **answer):
    return submitted(service, opened(service, subject), {"summary": summary, **answer}, ifExists=ifExists)


def code_of(response):
    return response["errors"][0]["extensions"]["code"]
