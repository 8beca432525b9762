# Spin searches every state of each protocol, and must catch each bug that a -D seeds in it.
# The models contain none of the library, so a sanitizer has nothing to see.

# By protocol: the model, its options, what its seeded bugs cause, and those bugs.
PROTOCOLS = {
    "abandon": (
        "abandon.pml",
        [],
        "wrong_outcome",
        [
            "ABANDONS_WITHOUT_FENCE",
            "BLAMES_A_LATER_CALL",
            "MISSES_THE_CLOSING_ROUND",
            "NO_CLOSING_ROUND",
            "VERIFIES_BEFORE_READING",
        ],
    ),
    "ahead": (
        "ahead.pml",
        [],
        "wrong_outcome",
        [
            "FLAGS_WITHOUT_HISTORY",
            "LOGS_BEFORE_THE_WINDOW",
            "MISSES_A_NEW_WINDOW",
            "NO_ROUND_WHEN_FULL",
            "RELAXED_STAMP",
            "STAMPS_THE_NUMBER",
        ],
    ),
    "alarm": (
        "alarm.pml",
        [],
        "wrong_outcome",
        [
            "ALARM_BEFORE_RECORD",
            "PLAIN_STORE",
        ],
    ),
    "alarm_with_deaths": (
        "alarm.pml",
        [],
        "hang",
        [
            "AN_ALARM_EACH",
            "CLAIMS_FIRST",
        ],
    ),
    "bell": (
        "bell.pml",
        [],
        "hang",
        [
            "ARMS_WITHOUT_FENCE",
            "NO_SECOND_LOOK",
            "REUSES_TICKETS",
            "RINGS_WITHOUT_FENCE",
        ],
    ),
    "doorbell": (
        "doorbell.pml",
        [],
        "hang",
        [
            "CLEARS_WITHOUT_FENCE",
            "LOOKS_WITHOUT_FENCE",
            "NO_SECOND_LOOK",
            "WAKES_FIRST",
        ],
    ),
    "flow": (
        "flow.pml",
        [],
        "wrong_data",
        [
            "COUNTERS_RESTART",
            "LEAVES_EXPOSED",
            "ONE_BOUNCE",
            "OVERRUNS_READER",
            "PUBLISHES_UNVERIFIED",
            "RELAXED_COUNTER",
        ],
    ),
    "lock": (
        "lock.pml",
        [],
        "wrong_data",
        [
            "ANY_THREAD_GETS_THE_BIAS",
            "NO_MEMBARRIER",
            "NO_SECOND_LOOK",
            "RELAXED_EXIT",
            "TRUSTS_A_REVOKED_BIAS",
        ],
    ),
    "overlay": (
        "overlay.pml",
        [],
        "wrong_outcome",
        [
            "A_RESET_IS_A_DEATH",
            "IGNORES_THE_ALARM_AT_A_LOSS",
            "LEAVES_UNRELEASED",
            "NO_SUCCESSOR",
            "RELEASES_WHILE_LEAVING",
            "RESUMES_AFTER_A_RESET",
            "WAITS_FOR_A_STOPPED_LEADER",
        ],
    ),
    "pair": (
        "flat.pml",
        ["-DTHREADS=2"],
        "wrong_data",
        [
            "READS_OWN_BOUNCE",
            "RELAXED_FLAG",
            "WRITES_BEFORE_READING",
        ],
    ),
    "pair_staging": (
        "flat.pml",
        [
            "-DTHREADS=2",
            "-DSTAGING",
        ],
        "wrong_data",
        [
            "ONE_SWAPS_WHEN_UNUSED",
            "WRITES_BEFORE_READING",
        ],
    ),
    "pool": (
        "pool.pml",
        [],
        "wrong_data",
        [
            "FREES_BEFORE_READING",
            "RECLAIMS_A_CELL_EARLY",
            "RELAXED_CELL",
        ],
    ),
    "pool_with_a_stopped_peer": (
        "pool.pml",
        ["-DONE_STOPS"],
        "hang",
        [
            "FREES_BY_QUARTERS",
            "WAITS_WITHOUT_A_LOAN",
        ],
    ),
    "three": (
        "flat.pml",
        ["-DTHREADS=3"],
        "wrong_data",
        [
            "ALWAYS_SWAPS",
            "ONE_BOUNCE",
            "RELAXED_FLAG",
        ],
    ),
    "tree": (
        "tree.pml",
        [],
        "wrong_data",
        [
            "FLAG_BEFORE_CHILDREN",
            "ONE_BOUNCE",
            "RELAXED_FLAG",
            "RELAXED_RELEASE",
        ],
    ),
}

[
    sh_test(
        name = protocol + ("_catches_" + bug.lower() if bug else "_holds"),
        timeout = "moderate",
        srcs = ["verify.sh"],
        args = [
            symptom if bug else "holds",
            "$(location %s)" % model,
        ] + options + (["-D" + bug] if bug else []),
        data = [
            "memory.pml",
            model,
        ],
        tags = ["nosan"],
    )
    for protocol, (model, options, symptom, bugs) in PROTOCOLS.items()
    for bug in [None] + bugs
]
