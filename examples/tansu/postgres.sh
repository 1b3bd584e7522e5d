#!/bin/sh
# Makes the database if it is new, and becomes the server. The arguments are its programs' folder and the schema.
set -e
PATH=$1:$PATH
if [ ! -d database ]; then
  rm -rf draft
  initdb --no-sync --username postgres --auth trust draft >/dev/null
  echo "host all all all trust" >>draft/pg_hba.conf
  postgres --single -j -D draft -c exit_on_error=on postgres <"$2" >/dev/null
  mv draft database
fi
exec postgres -D database -c listen_addresses='*' -c unix_socket_directories= -c dynamic_shared_memory_type=mmap
