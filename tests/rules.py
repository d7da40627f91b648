"""The rules that every written status keeps, whatever the test is about."""


def check_conditions(status):
    conditions = {each["type"]: each for each in status["conditions"]}
    assert len(conditions) == len(status["conditions"])
    assert {"Ready", "Synced", "Degraded"} <= conditions.keys()
    ready = conditions["Ready"]
    flags = [conditions[name] for name in ("Reconciling", "Stalled") if name in conditions]
    assert len(flags) <= 1
    for flag in flags:
        assert (flag["status"], ready["status"], flag["reason"]) == ("True", "False", ready["reason"])
    for each in conditions.values():
        assert each["observedGeneration"] == status["observedGeneration"]
        assert each["reason"].isalpha()
        assert each["message"]
        assert each["message"].isprintable()
    assert "validUntil" in status
    if "state" in status:
        assert status["ready"] == (ready["status"] == "True")
    if ready["status"] == "True":
        assert "lastSyncTime" in status
