# Waits for the end of its input, then removes the project $1 from the engine, and the folder $2.
trap '' HUP INT PIPE QUIT TERM
read -r _
project=$1
mine=label=com.docker.compose.project=$project

containers() { docker ps --all --quiet --filter "$mine"; }
volumes() { docker volume ls --quiet --filter "$mine"; }
networks() { docker network ls --quiet --filter "$mine"; }
images() { docker image ls --format '{{.Repository}}' "$project"; }

rm -rf -- "$2"
# The engine may still be carrying out a request whose client has died, so look again.
for pause in 0 1 2 4; do
  sleep $pause
  {
    containers | xargs -r docker rm --force
    volumes | xargs -r docker volume rm
    networks | xargs -r docker network rm
    images | xargs -r docker image rm
  } >/dev/null 2>&1
  left=$({ containers && volumes && networks && images; } 2>/dev/null) && [ -z "$left" ] && exit 0
done
echo "warning: Docker may still hold containers, volumes, a network or an image named $project" >&2
exit 1
