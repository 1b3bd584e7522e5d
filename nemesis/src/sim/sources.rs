//! The simulation's Java sources, which floodmark carries so that it needs no checkout.

/// The program that patches the JDK. Java runs it from source.
pub(super) const PATCHER: &str = "floodmark/patch/JdkPatcher.java";

macro_rules! sources {
    ($($name:literal,)*) => {
        &[$((
            concat!("floodmark/", $name, ".java"),
            include_str!(concat!("../../java/floodmark/", $name, ".java")),
        ),)*]
    };
}

/// Each file's path under `nemesis/java`, and its text.
pub(super) const SOURCES: &[(&str, &str)] = sources![
    "patch/CallRedirect",
    "patch/ClassPatch",
    "patch/JdkPatcher",
    "patch/Patches",
    "patch/Rewriting",
    "sim/ByteQueue",
    "sim/CatchBarrier",
    "sim/Clock",
    "sim/Command",
    "sim/Disk",
    "sim/Event",
    "sim/Frame",
    "sim/Harness",
    "sim/HarnessStream",
    "sim/Host",
    "sim/JavaCommand",
    "sim/Main",
    "sim/OpenFile",
    "sim/ProgramCalls",
    "sim/ProgramLoader",
    "sim/ProgramRewriter",
    "sim/RunFolder",
    "sim/Scheduler",
    "sim/SimProcess",
    "sim/SimThread",
    "sim/Simulation",
    "sim/SpinGuard",
    "sim/StandardStreams",
    "sim/StaticCounters",
    "sim/Timer",
    "sim/Waiters",
    "sim/Watchdog",
    "sim/hooks/AddressHooks",
    "sim/hooks/ChannelHooks",
    "sim/hooks/CleanerHooks",
    "sim/hooks/HashHooks",
    "sim/hooks/PathHooks",
    "sim/hooks/PoolHooks",
    "sim/hooks/ProcessHooks",
    "sim/hooks/RandomHooks",
    "sim/hooks/StreamHooks",
    "sim/hooks/ThreadHooks",
    "sim/net/HarnessEnd",
    "sim/net/Lane",
    "sim/net/Network",
    "sim/net/Provider",
    "sim/net/Readiness",
    "sim/net/Route",
    "sim/net/Rules",
    "sim/net/SimSelector",
    "sim/net/SimServerChannel",
    "sim/net/SimSocketChannel",
    "sim/net/SocketAdaptor",
    "sim/net/SocketOptions",
    "sim/net/TcpEnd",
];
