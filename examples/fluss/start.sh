#!/bin/sh
# Becomes a small JVM that runs the class in $1.
built=$(dirname "$0")/target
[ -d "$built/libs" ] || { echo "Fluss is missing; run: mvn -q -f $(dirname "$0")" >&2; exit 2; }
# JVMs in different PID namespaces can share a pid. Their files of performance data would then
# collide, and the JVM would print a warning among the client's answers.
exec java -Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData --add-opens=java.base/java.nio=ALL-UNNAMED \
  -Djava.util.logging.SimpleFormatter.format='%1$tT.%1$tL %4$s %5$s%6$s%n' \
  -Dzookeeper.admin.enableServer=false -cp "$built/classes:$built/libs/*" "$@"
