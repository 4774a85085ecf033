// A machine holds whole servers. With 16 devices it holds two of 8 ranks each.
void SetDevice()
{
    uint32_t devices = 0;
    if (per_server_ != 0) {
        Call("aclrtGetDeviceCount", aclrtGetDeviceCount(&devices));
        devices -= devices % per_server_;
    }
    if (devices != 0) {
        device_ %= static_cast<int32_t>(devices);
    }
    Call("aclrtSetDevice", aclrtSetDevice(device_));
}
