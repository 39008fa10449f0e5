//! The intended differences in the fixed comparison. Each is explained in `docs/compatibility.md`.

/// A question, Kafka's answer and Bailee's answer, all exact.
pub type Case = (&'static str, &'static str, &'static str);

pub const ALLOWANCES: &[(&str, &[Case])] = &[
    (
        "settings have wider bounds",
        &[
            ("set the group's share.record.lock.duration.ms to '1000'", "[40]", "[0]"),
            ("set the group's share.record.lock.duration.ms to '3600000'", "[40]", "[0]"),
            ("set the group's share.delivery.count.limit to '11'", "[40]", "[0]"),
            ("set the group's share.partition.max.record.locks to '4001'", "[40]", "[0]"),
            ("set the group's share.heartbeat.interval.ms to '1000'", "[40]", "[0]"),
            ("set the group's share.session.timeout.ms to '10000'", "[40]", "[0]"),
        ],
    ),
    (
        "members heartbeat every second",
        &[
            ("the heartbeat interval", "5000", "1000"),
            (
                "the group's share.heartbeat.interval.ms at first",
                "(0, [(Some('5000'), 5)])",
                "(0, [(Some('1000'), 5)])",
            ),
        ],
    ),
    (
        "the default assignor gives every member every partition",
        &[
            ("the default assignor", "'simple'", "'all'"),
            (
                "heartbeat: the first member once a second has joined",
                "(0, Some(Greater), Some(1))",
                "(0, Some(Greater), None)",
            ),
        ],
    ),
    (
        "the first heartbeat brings an assignment",
        &[(
            "heartbeat: the first of a new group",
            "(0, Some(Greater), Some(0))",
            "(0, Some(Greater), Some(2))",
        )],
    ),
    (
        "a lost assignment is sent again",
        &[("heartbeat: the previous epoch", "(0, Some(Greater), None)", "(0, Some(Greater), Some(2))")],
    ),
    (
        "latest is pinned when the group subscribes",
        &[("the first record of a group that starts at latest", "'after fetching'", "'before fetching'")],
    ),
    (
        "the described start offset is current",
        &[("describe offsets after the first fetch", "(0, [(0, 0, -1, -1)])", "(0, [(0, 0, 0, 6)])")],
    ),
    (
        "lag is never negative",
        &[("describe offsets after a reset to 99", "(0, [(0, 0, 99, -89)])", "(0, [(0, 0, 99, 0)])")],
    ),
    (
        "compaction is refused",
        &[
            ("create topics: compaction", "[(0, 1, 1)]", "[(40, -1, -1)]"),
            ("set the topic's cleanup.policy to 'compact'", "[0]", "[40]"),
        ],
    ),
    (
        "values that can never work are refused",
        &[
            ("set the group's errors.deadletterqueue.topic.name to 'a b'", "[0]", "[40]"),
            ("set the cluster's no.such to '1'", "[0]", "[42]"),
            ("the cluster's no.such once set", "(0, [(None, 3)])", "(0, [])"),
            ("alter settings: deleting an unknown setting", "[0]", "[40]"),
        ],
    ),
    (
        "a reset needs a real offset",
        &[
            ("reset to -1", "(0, [0])", "(42, [])"),
            ("describe offsets after a reset to -1", "(0, [(0, 0, -1, -1)])", "(0, [(0, 0, 99, 0)])"),
            ("reset to -5", "(0, [0])", "(42, [])"),
        ],
    ),
    (
        "append time is refused",
        &[
            ("set the topic's message.timestamp.type to 'LogAppendTime'", "[0]", "[40]"),
            (
                "the topic's message.timestamp.type once set",
                "(0, [(Some('LogAppendTime'), 1)])",
                "(0, [(Some('CreateTime'), 5)])",
            ),
        ],
    ),
    (
        "the reset policy ignores case",
        &[("set the group's share.auto.offset.reset to 'EARLIEST'", "[40]", "[0]")],
    ),
    (
        "dots and underscores in topic names do not collide",
        &[("create topics: a name that differs only in . and _", "[(17, -1, -1)]", "[(0, 1, 1)]")],
    ),
    (
        "too many partitions are invalid partitions",
        &[("create topics: two billion partitions", "[(44, -1, -1)]", "[(37, -1, -1)]")],
    ),
    (
        "replicas cannot be placed by hand",
        &[
            ("create topics: a placement", "[(0, 1, 1)]", "[(39, -1, -1)]"),
            ("create topics: a placement and a size", "[(42, -1, -1)]", "[(39, -1, -1)]"),
        ],
    ),
    (
        "ListOffsets checks neither leader epochs nor versions",
        &[
            ("list offsets: a future leader epoch", "[(75, -1, None)]", "[(0, 8, None)]"),
            ("list offsets: the newest stamp in version 6", "[(35, -1, None)]", "[(0, 4, Some(70))]"),
        ],
    ),
    (
        "ListOffsets refuses each mention of a repeated partition",
        &[("list offsets: one partition twice", "[(42, -1, None)]", "[(42, -1, None), (42, -1, None)]")],
    ),
    (
        "a fault is named where Kafka fails",
        &[
            ("alter settings: an unknown operation", "[-1]", "[40]"),
            ("reset in a negative partition", "(-1, [])", "(0, [3])"),
            ("open a session with an empty group", "(0, [(0, -1, 0)])", "(42, [])"),
            ("open a session with an unknown acquire mode", "(-1, [])", "(42, [])"),
        ],
    ),
    (
        "a negative MaxBytes asks for nothing",
        &[("open a session with a negative MaxBytes", "(0, [(0, -1, 0)])", "(0, [(0, 0, 0)])")],
    ),
    (
        "a deleted topic is unknown by id",
        &[("acknowledge in a deleted topic while fetching", "(0, [(0, 3, 100)])", "(0, [(0, 100, 100)])")],
    ),
    (
        "deleted records have no newest timestamp",
        &[("list offsets: an emptied log at mark -3", "[(0, 4, Some(70))]", "[(0, -1, None)]")],
    ),
];
