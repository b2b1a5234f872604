import logging

from genokern import InputSummary


def test_summary_accumulates_counts_and_logs_two_lines(caplog):
    summary = InputSummary()
    summary.add_filtered("reads", "duplicate", 1000)
    summary.add_filtered("reads", "unmapped", 0)
    summary.merge(InputSummary({"reads": {"duplicate": 1, "secondary": 2}, "regions": {"empty": 3}}, {"sample": "s1"}))
    with caplog.at_level(logging.INFO):
        summary.log_messages()
        InputSummary().log_messages()
    assert caplog.messages == [
        "Using sample: s1",
        "Filtered out 1,003 reads (duplicate: 1,001, secondary: 2); 3 regions (empty: 3)",
    ]
