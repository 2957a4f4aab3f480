<annotations><image name='/other/machine/s00000/frame.png'><box label='ant' xtl='4' ytl='8' xbr='20' ybr='24'/></image>
<image name='/other/machine/s00001/frame.png'><box label='bee' xtl='4' ytl='8' xbr='20' ybr='24'/></image>
<image name='/other/machine/s00002/frame.png'><box label='ant' xtl='4' ytl='8' xbr='20' ybr='24'/></image>
<image name='/other/machine/s00003/frame.png'><box label='bee' xtl='4' ytl='8' xbr='20' ybr='24'/></image></annotations>