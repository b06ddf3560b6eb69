# S3, served by SeaweedFS. Exports the AWS_* variables that reach it, and the empty bucket S3_BUCKET.
# shellcheck shell=bash disable=SC2154 # tests/services and free_port assign the variables.

install_conda seaweedfs 4.18
free_port master master_grpc volume volume_grpc filer filer_grpc s3 s3_grpc

unset "${!AWS_@}"
export AWS_ENDPOINT_URL=http://127.0.0.1:$s3 AWS_ALLOW_HTTP=true AWS_REGION=us-east-1
export AWS_ACCESS_KEY_ID=test-key AWS_SECRET_ACCESS_KEY=test-secret S3_BUCKET=wasmill

start_server weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -master.port="$master" -master.port.grpc="$master_grpc" -master.volumeSizeLimitMB=1000 \
    -master.raftHashicorp -master.electionTimeout=500ms \
    -volume.port="$volume" -volume.port.grpc="$volume_grpc" -volume.max=100 -volume.minFreeSpace=0 \
    -filer.port="$filer" -filer.port.grpc="$filer_grpc" -filer.localSocket="$data/filer.sock" \
    -s3 -s3.port="$s3" -s3.port.grpc="$s3_grpc" -s3.port.iceberg=0 -s3.localSocket="$data/s3.sock"
for socket in master-grpc-"$master_grpc" volume-grpc-"$volume_grpc" filer-grpc-"$filer_grpc" s3-grpc-"$s3_grpc"; do
    leftovers+=("/tmp/seaweedfs-$socket.sock")
done

s3_request() {
    curl --silent --show-error --fail --max-time 30 --aws-sigv4 "aws:amz:$AWS_REGION:s3" \
        --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" --header "x-amz-content-sha256: UNSIGNED-PAYLOAD" \
        --request "$1" "$AWS_ENDPOINT_URL/$2" "${@:3}"
}
wait_for s3_request PUT "$S3_BUCKET"
# The gateway answers before there is a volume to write to.
wait_for s3_request PUT "$S3_BUCKET/probe" --data-binary probe
wait_for s3_request DELETE "$S3_BUCKET/probe"
