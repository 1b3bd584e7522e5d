#!/bin/sh
# Formats the node's folder if it is new, and becomes the server. The argument is the folder of jars.
set -e
export CLASSPATH="$1/*"
small="-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
[ -e data/meta.properties ] ||
  java $small kafka.tools.StorageTool format --cluster-id floodmark-example-AAAAA --config server.properties
exec java $small -Dlog4j2.level=INFO kafka.Kafka server.properties
