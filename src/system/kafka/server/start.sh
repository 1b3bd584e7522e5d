# Usage: sh start.sh FOLDER FORMAT_FLAG JAVA [JAVA_FLAG...]
# Starts a KRaft node, after formatting its data folder if that is new or was wiped.
set -e
folder=$1 flag=$2
shift 2
if ! [ -e "$folder/data/meta.properties" ]; then
  if [ "$flag" = broker ]; then
    # A broker needs only this file, which saves starting a JVM to write it.
    dd if="$folder/meta.properties" of="$folder/data/meta.draft" conv=fsync 2>/dev/null
    mv "$folder/data/meta.draft" "$folder/data/meta.properties"
  else
    "$@" kafka.tools.StorageTool format --config "$folder/server.properties" \
      --cluster-id "$(sed -n 's/^cluster.id=//p' "$folder/meta.properties")" $flag
  fi
fi
exec "$@" kafka.Kafka "$folder/server.properties"
